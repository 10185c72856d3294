"""Flavour tagging: whether a jet comes from a b, a c or a light quark, from its tracks."""
