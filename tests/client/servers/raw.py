"""A stdio server with no SDK. Flags choose how it starts, and each tool is one way to misbehave."""

import json
import os
import signal
import subprocess
import sys
import time

FLAGS = set(sys.argv[1:])
OFFERS = {"tools": {"listChanged": True}}


def write(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def call(id, name, arguments):
    said = str(os.getpid())
    if name == "die":
        sys.exit(print("out of cheese", file=sys.stderr) or 7)
    elif name == "hang":
        return None
    elif name == "endless":
        while True:
            write(b"x" * 65536)
    elif name == "verbatim":
        return write(arguments["line"].replace("ID", str(id)).encode("latin-1") + b"\n")
    elif name == "echo":
        said = arguments["text"] * arguments.get("times", 1)
    elif name == "environment":
        said = json.dumps({"env": dict(os.environ), "cwd": os.getcwd()})
    elif name == "spawn":
        sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(120)"]
        children = [subprocess.Popen(sleeper, start_new_session=apart) for apart in (False, True)]
        said = json.dumps([os.getpid(), *(child.pid for child in children)])
    return send(id=id, result={"content": [{"type": "text", "text": said}]})


def serve(id, method, params):
    if method == "server/discover" and "old" not in FLAGS:
        send(id=id, result={"supportedVersions": ["2026-07-28"], "capabilities": OFFERS})
    elif method == "server/discover" and "dies-on-probe" in FLAGS:
        sys.exit(1)
    elif method == "server/discover" and "ignores-probe" in FLAGS:
        pass
    elif method == "initialize" and FLAGS & {"old", "both"}:
        about = {"capabilities": OFFERS, "serverInfo": {"name": "raw", "version": "1"}}
        send(id=id, result={"protocolVersion": "2025-06-18", **about})
    elif method == "subscriptions/listen":
        meta = {"io.modelcontextprotocol/subscriptionId": id}
        acknowledged = {"notifications": params["notifications"], "_meta": meta}
        send(method="notifications/subscriptions/acknowledged", params=acknowledged)
    elif method == "tools/list":
        send(id=id, result={"tools": []})
    elif method == "tools/call":
        send(method="notifications/progress", params={**params["_meta"], "progress": 1})
        call(id, params["name"], params.get("arguments", {}))
    else:
        send(id=id, error={"code": -32601, "message": "Method not found"})


if "broken" in FLAGS:
    sys.exit(print("no API key", file=sys.stderr) or 3)
if "stubborn" in FLAGS:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "noisy" in FLAGS:
    write(b"Welcome!\ncaf\xe9\n\n42\n[]\n" + b'{"level": "info", "id": 1}\n')
if "slow" in FLAGS:
    time.sleep(2.5)
for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" in message and "mute" not in FLAGS:
        serve(message["id"], message["method"], message.get("params", {}))
if "stubborn" in FLAGS:
    time.sleep(120)
