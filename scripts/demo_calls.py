"""The second half of demo.py: a client and a server in two processes, on the bindings that it generated."""

import os
import sys
from importlib import import_module

from mcploom import Server, Stdio, SyncClient

protocol = import_module("demo_protocol")
server = Server("demo", version="1.0", protocol=protocol)


@server.tool
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def call_on_every_revision() -> None:
    command = Stdio(sys.executable, [__file__, "serve"], env={"PYTHONPATH": os.environ["PYTHONPATH"]})
    print("One server on stdio, called on each revision:")
    for revision in protocol.REVISIONS:
        with SyncClient(command, revision=revision, protocol=protocol) as client:
            result = client.call_tool("add", {"a": 1, "b": 2})
            text = result.to_wire()["content"][0]["text"]
            print(
                f"  {client.revision}  add(1, 2) = {text}  structured_content = {result.structured_content}"
            )


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        server.run()
    else:
        call_on_every_revision()
