"""Scripted servers that share no code with mcploom's own, so that they can misbehave."""

import inspect
import json
import sys
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anyio

from mcploom.client import Stdio
from mcploom.concurrency import Background

NEW, OLD = "2026-07-28", "2025-11-25"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
SERVERS = Path(__file__).parent / "servers"
OFFERS = {
    "tools": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "logging": {},
}
INFO = {"name": "fake", "version": "1"}


class Refusal(Exception):
    def __init__(self, code, message="refused", data=None):
        self.wire = {"code": code, "message": message} | ({} if data is None else {"data": data})


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}, **more}


def raw(*flags, **options):
    return Stdio(sys.executable, ["-S", str(SERVERS / "raw.py"), *flags], **options)


async def until(condition):
    with anyio.fail_after(20):
        while not condition():
            await anyio.sleep(0.005)


def openers(handshake):
    common = {"tools/list": lambda _: {"tools": []}, "tools/call": lambda params: text(params["name"])}
    if handshake:
        about = {"capabilities": OFFERS, "serverInfo": INFO}
        empty = ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
        return {
            "initialize": lambda params: {"protocolVersion": params["protocolVersion"], **about},
            **dict.fromkeys(empty, lambda _: {}),
            **common,
        }
    about = {"capabilities": OFFERS, "_meta": {"io.modelcontextprotocol/serverInfo": INFO}}
    return {"server/discover": lambda _: {"supportedVersions": [NEW], **about}, **common}


class Script:
    """`on[method](params)` gives each result. `seen` holds every message of the client."""

    def __init__(self, handshake=False):
        self.handshake = handshake
        self.on = openers(handshake)
        self.seen = []

    def params(self, method):
        return [each.get("params", {}) for each in self.seen if each.get("method") == method]

    def count(self, method):
        return len(self.params(method))

    def run(self, message):
        if message["method"] not in self.on:
            raise Refusal(-32601)
        return self.on[message["method"]](message.get("params", {}))


class Fake(Script):
    """In memory. Its handlers may be async."""

    def __init__(self, handshake=False):
        super().__init__(handshake)
        self.subscriptions = {}

    @asynccontextmanager
    async def connect(self, send):
        self.send_bytes, self._tasks = send, Background()
        try:
            yield self
        finally:
            await self._tasks.aclose()

    def receive(self, data):
        self.seen.append(message := json.loads(data))
        if "id" in message and "method" in message:
            self._tasks.spawn(self._answer, message)

    async def send(self, **message):
        await self.send_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode())

    async def _answer(self, message):
        id = message["id"]
        if message["method"] == "subscriptions/listen" and message["method"] not in self.on:
            wanted = self.subscriptions[id] = message["params"]["notifications"]
            accepted = {key: value for key, value in wanted.items() if key != "promptsListChanged"}
            params = {"notifications": accepted, "_meta": {SUBSCRIPTION: id}}
            return await self.send(method="notifications/subscriptions/acknowledged", params=params)
        try:
            result = self.run(message)
            return await self.send(id=id, result=await result if inspect.isawaitable(result) else result)
        except Refusal as refusal:
            return await self.send(id=id, error=refusal.wire)

    async def change(self, what, **params):
        for meta in [{}] if self.handshake else [{"_meta": {SUBSCRIPTION: id}} for id in self.subscriptions]:
            await self.send(method=f"notifications/{what}", params=params | meta)

    async def progress(self, request, value):
        params = {"progressToken": request["_meta"]["progressToken"], "progress": value}
        await self.send(method="notifications/progress", params=params)

    def asks(self, method, question):
        """Has every tool ask one question, in this era's way, and return the answer as JSON."""

        async def call(params):
            if self.handshake:
                id = f"q{len(self.seen)}"
                await self.send(id=id, method=method, params=question)
                await until(lambda: any(each.get("id") == id for each in self.seen))
                reply = next(each for each in self.seen if each.get("id") == id)
                return text(json.dumps(reply.get("result") or reply["error"]))
            if "inputResponses" in params:
                return text(json.dumps(params["inputResponses"]["q"]))
            asked = {"q": {"method": method, "params": question}}
            return {"resultType": "input_required", "inputRequests": asked, "requestState": "state"}

        self.on["tools/call"] = call


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.message = json.loads(body) if body else {}
        self.method = self.message.get("method", self.command)
        site = self.server.site
        site.seen.append(self.message)
        site.requests.append((self.method, self.headers))
        with suppress(ConnectionError):
            site.raw.get(self.method, site.answer)(self)

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"content_type": "application/json"} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def stream(self, chunks):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("connection", "close")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)

    def drop(self):
        self.close_connection = True

    def response(self, result):
        return {"jsonrpc": "2.0", "id": self.message["id"], "result": result}


class Site(Script):
    """Over HTTP, in threads. `raw[method](request)` takes over the whole response."""

    def __init__(self, handshake=False):
        super().__init__(handshake)
        self.raw = {}
        self.requests = []
        self.session = "s1"

    def headers(self, method):
        return [headers for name, headers in self.requests if name == method]

    def answer(self, request):
        if request.headers.get("mcp-session-id", self.session) != self.session:
            return request.reply(404)
        if "id" not in request.message:
            return request.reply(202 if request.command == "POST" else 405)
        try:
            session = {"mcp_session_id": self.session} if request.method == "initialize" else {}
            return request.reply(200, request.response(self.run(request.message)), **session)
        except Refusal as refusal:
            return request.reply(400, {"jsonrpc": "2.0", "id": request.message["id"], "error": refusal.wire})


@contextmanager
def serving(site, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.site = site
        site.origin = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        site.url = f"{site.origin}/mcp"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()


def event(message, id=None):
    return (f"id: {id}\n" if id else "").encode() + b"data: " + json.dumps(message).encode() + b"\n\n"
