"""The generated package: merged types, and for each revision and extension its types, tables and stubs."""

from .package import Bindings, generate_bindings, revision_sources

__all__ = ["Bindings", "generate_bindings", "revision_sources"]
