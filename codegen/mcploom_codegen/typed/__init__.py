"""A contract as Python: the methods and classes of typed clients and of contract-first servers."""

from mcploom_codegen.typed.client import client_source

__all__ = ["client_source"]
