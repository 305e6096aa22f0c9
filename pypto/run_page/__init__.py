"""The page that shows a run: what is wrong, where the time goes, and what fills the buffers.

A checker and an estimator fill in the types of `record`. `document` makes plain data of them, which `writing` puts into
one file with all of `assets`. Only `record` and `files` are imported by a run that writes no page.
"""
