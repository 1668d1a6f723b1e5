"""Many servers behind one registry of tools, prompts and resources."""

from mcploom.host.host import Host

__all__ = ["Host"]
