"""Models: the facts of each revision and extension, derived from its schema and completed by overlays."""

from .library import Library, is_revision, load_model, load_package
from .model import Method, Model, is_model

__all__ = ["Library", "Method", "Model", "is_model", "is_revision", "load_model", "load_package"]
