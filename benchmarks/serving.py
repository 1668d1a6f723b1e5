"""Server CPU per request, latency, start-up time and memory, for each library in turn."""

import itertools
import json
import selectors
import statistics
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from joserfc import jwk, jwt
from loads import adding
from raw import Process

ROUNDS = 3
SECONDS = 0.7


@contextmanager
def token_issuer():
    """Yields the issuer's URL, and a function from an audience to a token."""
    key = jwk.RSAKey.generate_key(2048, {"kid": "bench", "use": "sig", "alg": "RS256"})

    class Keys(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": [key.as_dict(private=False)]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Keys) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        issuer = f"http://127.0.0.1:{server.server_port}"
        claims = {"iss": issuer, "sub": "ada", "exp": int(time.time()) + 3600}
        yield (
            issuer,
            lambda audience: jwt.encode({"alg": "RS256", "kid": "bench"}, {**claims, "aud": audience}, key),
        )
        server.shutdown()


def drive(peers, requests, seconds):
    """Keeps one request in flight on each peer, and returns their latencies."""
    latencies, pending, end = [], {}, time.perf_counter() + seconds

    def send(peer):
        method, params, check = next(requests)
        pending[peer] = check, time.perf_counter()
        peer.send(method, params)

    def finish(peer):
        reply = peer.receive()
        check, sent = pending.pop(peer)
        latencies.append(time.perf_counter() - sent)
        check(*reply)
        if time.perf_counter() < end:
            send(peer)

    with selectors.DefaultSelector() as selector:
        for peer in peers:
            send(peer)
            if len(peers) > 1:
                selector.register(peer.socket, selectors.EVENT_READ, peer)
        while pending:
            whole = (
                peers if len(peers) == 1 else [key.data for key, _ in selector.select() if key.data.take()]
            )
            for peer in whole:
                finish(peer)
    return latencies


def measure_load(load, transport, libraries):
    """The libraries take turns, so that a busy moment costs them all alike."""
    with ExitStack() as stack:
        flags, token_for = load.flags, lambda url: None
        if "jwt" in flags:
            issuer, token_for = stack.enter_context(token_issuer())
            flags, libraries = [f"jwt={issuer}"], [each for each in libraries if each != "typescript"]
        processes = {
            each: stack.enter_context(Process(each, transport, load.tools, flags)) for each in libraries
        }
        requests = map(load.make, itertools.count())
        peers, rounds = {}, {each: [] for each in libraries}
        for library, process in processes.items():
            peers[library] = [
                process.connect(load.revision, token_for(process.url)) for _ in range(load.connections)
            ]
            drive(peers[library], requests, 0)
            # Node compiles hot code as it goes.
            drive(peers[library], requests, 2 if library == "typescript" else 0.3)
        for _, library in itertools.product(range(ROUNDS), libraries):
            cpu, start = processes[library].cpu(), time.perf_counter()
            latencies = sorted(drive(peers[library], requests, SECONDS))
            rounds[library].append(
                {
                    "cpu": (processes[library].cpu() - cpu) / len(latencies) * 1e6,
                    "rate": len(latencies) / (time.perf_counter() - start),
                    "p50": latencies[len(latencies) // 2] * 1e6,
                    "p99": latencies[len(latencies) * 99 // 100] * 1e6,
                }
            )
    return {library: medians(each) for library, each in rounds.items()}


def measure_start(tools, libraries):
    """From starting the process to the answer of a first tool call, and the memory after it."""
    rounds = {each: [] for each in libraries}
    for _, library in itertools.product(range(5), libraries):
        method, params, check = adding("add")(1)
        start = time.perf_counter()
        with Process(library, "stdio", tools) as process:
            check(*process.connect().call(method, params))
            rounds[library].append(
                {"start": (time.perf_counter() - start) * 1e3, "memory": process.memory() / 2**20}
            )
    return {library: medians(each) for library, each in rounds.items()}


def medians(rounds):
    return {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
