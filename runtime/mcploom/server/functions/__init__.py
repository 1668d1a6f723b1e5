"""Python functions as handlers: their schemas, their arguments and their results."""
