"""Streamable HTTP, as an ASGI app."""
