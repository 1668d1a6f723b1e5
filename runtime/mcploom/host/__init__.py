"""Many servers behind one registry of tools, prompts and resources."""

from typing import TYPE_CHECKING

__all__ = ["Host"]

if TYPE_CHECKING:
    from mcploom.host.host import Host
else:

    def __getattr__(name: str) -> object:
        """The command line uses the modules beside `host` without waiting for a client to be imported."""
        if name != "Host":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from mcploom.host.host import Host

        return Host
