"""Redis, nginx and server processes on loopback."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import anyio
import redis

from tests.support import needs

JOBS = Path(__file__).with_name("jobs.py")

# One worker process, so that the rotation is strict.
NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log {folder}/nginx.log;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    {temp_paths}
    upstream workers {{ {servers} }}
    server {{
        listen 127.0.0.1:{port};
        client_max_body_size 32m;
        location / {{
            proxy_pass http://workers;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return found


async def eventually(condition, seconds=60):
    with anyio.fail_after(seconds):
        while not (found := await condition()):
            await anyio.sleep(0.05)
    return found


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Fleet(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.runs_file = folder / "runs"
        self.runs_file.touch()
        self.env = {"RUNS": str(self.runs_file), "MCPLOOM_TASK_FILE": str(folder / "tasks.sqlite3")}
        self.redis_port = free_port()

    def runs(self):
        return self.runs_file.read_text().splitlines()

    def start(self, command, **options):
        process = subprocess.Popen(command, env={**os.environ, **self.env}, **options)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def start_redis(self):
        settings = ["--port", str(self.redis_port), "--bind", "127.0.0.1", "--dir", self.folder]
        command = [needs.program("redis-server"), *settings, "--appendonly", "yes", "--save", ""]
        self.redis_process = self.start(command, stdout=subprocess.DEVNULL)
        self.env["MCPLOOM_REDIS_URL"] = f"redis://127.0.0.1:{self.redis_port}"
        wait_until(lambda: is_listening(self.redis_port))
        self.redis = self.enter_context(redis.Redis(port=self.redis_port))

    def start_servers(self, count, target=JOBS, *options):
        """Each has `url`, and `log` for its stderr."""
        servers = []
        for _ in range(count):
            log = self.folder / f"server-{time.monotonic_ns()}.log"
            command = [
                sys.executable,
                "-m",
                "mcploom_codegen",
                "run",
                target,
                "--http",
                "--port",
                "0",
                *options,
            ]
            with log.open("w") as stderr:
                servers.append(self.start(command, stderr=stderr))
            servers[-1].log = log
        for server in servers:
            server.url = wait_until(lambda s=server: re.search(r"http://\S+", s.log.read_text()))[0]
        return servers

    def start_proxy(self, servers):
        port = free_port()
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        config = self.folder / "nginx.conf"
        config.write_text(
            NGINX.format(
                folder=self.folder,
                port=port,
                temp_paths=" ".join(f"{kind}_temp_path {self.folder}/{kind};" for kind in kinds),
                servers=" ".join(f"server {each.url.split('/')[2]};" for each in servers),
            )
        )
        self.start([needs.program("nginx"), "-c", config, "-e", self.folder / "nginx.log"])
        wait_until(lambda: is_listening(port))
        return f"http://127.0.0.1:{port}/mcp"
