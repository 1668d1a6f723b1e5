"""Models: the facts of each revision and extension, derived from its schema and completed by overlays."""

from .library import Library, load_model, load_package
from .model import Method, Model, is_model, is_revision

__all__ = ["Library", "Method", "Model", "is_model", "is_revision", "load_model", "load_package"]
