"""Upstream's host-side names, as thin wrappers over our own. The modules that upstream keeps them in re-export them."""
