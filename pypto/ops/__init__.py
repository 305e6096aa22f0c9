"""The standard ops, and the library with which plugins define more.

`primitives` and `control` are what backends implement, `standard` is what users write, and `boxes`, `scalars`
and `kinds` are for writing composites.
"""
