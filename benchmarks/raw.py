"""Server processes, and a client for them that uses no MCP library."""

import itertools
import socket
import subprocess
import sys
import time
from pathlib import Path

import httptools
import orjson
import psutil

HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / ".peers"
NEWEST, OLDER = "2026-07-28", "2025-11-25"
INFO = {"name": "bench", "version": "1"}


def command_for(library, port, tools, flags):
    if library == "typescript":
        start = ["node", PEERS / "bench" / "typescript_server.mjs"]
    else:
        start = [sys.executable, HERE / "servers" / "python_server.py", library]
    return [str(each) for each in (*start, port, tools, *flags)]


class Process:
    def __init__(self, library, transport, tools=4, flags=()):
        self.port = 0
        if transport == "http":
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        command = command_for(library, self.port, tools, flags)
        pipe = subprocess.PIPE
        self.popen = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        self._watched = psutil.Process(self.popen.pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.popen.kill()
        self.popen.wait()

    def cpu(self):
        return sum(self._watched.cpu_times()[:2])

    def memory(self):
        return self._watched.memory_info().rss

    def connect(self, revision=NEWEST, token=None):
        return (HTTP if self.port else Pipe)(self, revision, token)


class Peer:
    def __init__(self, revision):
        self._revision = revision
        self._ids = itertools.count(1)
        if revision == OLDER:
            self.call("initialize", {"protocolVersion": revision, "capabilities": {}, "clientInfo": INFO})
            self.write({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def send(self, method, params):
        if self._revision == NEWEST:
            own = {"protocolVersion": NEWEST, "clientCapabilities": {}, "clientInfo": INFO}
            meta = {f"io.modelcontextprotocol/{key}": value for key, value in own.items()}
            params = {**params, "_meta": {**meta, **params.get("_meta", {})}}
        self.id = next(self._ids)
        self.write({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params})

    def receive(self):
        """The result, and the notifications before it."""
        *notifications, response = self.read()
        assert response["id"] == self.id and "result" in response, response
        return response["result"], notifications

    def call(self, method, params):
        self.send(method, params)
        return self.receive()


class Pipe(Peer):
    def __init__(self, process, revision, token):
        self._popen = process.popen
        super().__init__(revision)

    def write(self, message):
        self._popen.stdin.write(orjson.dumps(message) + b"\n")
        self._popen.stdin.flush()

    def read(self):
        messages = [orjson.loads(self._popen.stdout.readline())]
        while "id" not in messages[-1]:
            messages.append(orjson.loads(self._popen.stdout.readline()))
        return messages


class HTTP(Peer):
    def __init__(self, process, revision, token):
        while True:
            try:
                self.socket = socket.create_connection(("127.0.0.1", process.port))
                break
            except ConnectionRefusedError:
                assert process.popen.poll() is None, f"{process.popen.args} ended"
                time.sleep(0.05)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser = httptools.HttpResponseParser(self)
        self._headers = {
            "host": f"127.0.0.1:{process.port}",
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": revision,
            **({"authorization": f"Bearer {token}"} if token else {}),
        }
        super().__init__(revision)

    def write(self, message):
        body, params = orjson.dumps(message), message.get("params", {})
        headers = {**self._headers, "content-length": len(body), "mcp-method": message["method"]}
        if name := params.get("name") or params.get("uri"):
            headers["mcp-name"] = name
        head = "".join(f"{key}: {value}\r\n" for key, value in headers.items())
        self._body, self._complete = [], False
        self.socket.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + body)
        if "id" not in message:
            self.read()

    def take(self):
        """Reads what has come, and says whether the response is whole."""
        data = self.socket.recv(1 << 20)
        assert data, "the server closed the connection"
        self._parser.feed_data(data)
        return self._complete

    def events(self):
        body = b"".join(self._body)
        lines = (
            [body] if body[:1] == b"{" else [each[5:] for each in body.split(b"\n") if each[:5] == b"data:"]
        )
        return [orjson.loads(line) for line in lines if line.strip()]

    def read(self):
        while not self._complete:
            self.take()
        return self.events()

    def on_header(self, name, value):
        if name.lower() == b"mcp-session-id":
            self._headers["mcp-session-id"] = value.decode()

    def on_body(self, piece):
        self._body.append(piece)

    def on_message_complete(self):
        self._complete = True
