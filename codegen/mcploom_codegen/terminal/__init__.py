"""What the commands show at a terminal, and ask there."""

from mcploom_codegen.terminal.text import as_json, echo, echo_json, printable

__all__ = ["as_json", "echo", "echo_json", "printable"]
