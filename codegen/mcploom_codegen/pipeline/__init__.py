"""From JSON Schema to Python files, for the protocol's schemas and for a server's tool schemas alike.

normalise -> classes -> render -> output, with `names` for identifiers and `shapes` for the normal form.
"""
