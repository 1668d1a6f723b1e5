"""The same tools on each Python library: python_server.py LIBRARY PORT TOOLS [FLAG[=VALUE]...].

Port 0 means stdio. mcploom runs with its defaults. The others get uvloop, no logging, and plain JSON replies.
"""

import sys

from pydantic import BaseModel

library, port, tool_count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
flags = dict(each.partition("=")[::2] for each in sys.argv[4:])
issuer, url = flags.get("jwt"), f"http://127.0.0.1:{port}/mcp"

if library == "mcploom":
    from mcploom import Context, Server

    auth = None
    if issuer:
        from mcploom.auth import JWTVerifier

        auth = JWTVerifier(issuer, url, jwks_url=f"{issuer}/jwks")
    server = Server("bench", auth=auth)
elif library == "official":
    from mcp.server.mcpserver import Context, MCPServer

    settings = {}
    if issuer:
        import jwt
        from mcp.server.auth.provider import AccessToken
        from mcp.server.auth.settings import AuthSettings

        key = jwt.PyJWKClient(f"{issuer}/jwks").get_signing_keys()[0].key

        class Verifier:
            async def verify_token(self, token):
                claims = jwt.decode(token, key, ["RS256"], audience=url, issuer=issuer)
                return AccessToken(token=token, client_id=claims["sub"], scopes=[], resource=url)

        settings = {
            "token_verifier": Verifier(),
            "auth": AuthSettings(issuer_url=issuer, resource_server_url=url),
        }
    server = MCPServer("bench", log_level="ERROR", **settings)
else:
    from fastmcp import Context, FastMCP

    auth = None
    if issuer:
        from fastmcp.server.auth.providers.jwt import JWTVerifier

        auth = JWTVerifier(jwks_uri=f"{issuer}/jwks", issuer=issuer, audience=url)
    server = FastMCP("bench", auth=auth)


class Address(BaseModel):
    street: str
    city: str


class Record(BaseModel):
    id: int
    name: str
    score: float
    tags: list[str]
    address: Address


@server.tool()
async def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def add_plain(a: int, b: int) -> int:
    """Adds two numbers in a plain function."""
    return a + b


@server.tool()
async def reverse(records: list[Record]) -> list[Record]:
    """Reverses records."""
    return records[::-1]


@server.tool()
async def echo(text: str) -> str:
    """Returns its text."""
    return text


@server.resource("greeting://{name}")
async def greeting(name: str) -> str:
    return f"Hello, {name}!"


if "stream" in flags:

    @server.tool()
    async def count(steps: int, ctx: Context) -> int:
        """Reports progress."""
        for step in range(1, steps + 1):
            await ctx.report_progress(step, steps)
        return steps


if "changes" in flags:
    server.tool(name="change")(lambda: server.list_changed("tools"))

if "gather" in flags:
    import anyio

    begun, all_begun = [], anyio.Event()

    @server.tool()
    async def gather(count: int) -> int:
        begun.append(None)
        if len(begun) == count:
            all_begun.set()
        await all_begun.wait()
        return count


for number in range(int(flags.get("templates", 0))):
    server.resource(f"db://table{number}/{{name}}")(greeting)


def make_search(number):
    async def search(query: str, limit: int = 10, tags: list[str] | None = None) -> list[str]:
        return [query] * limit

    search.__doc__ = (
        f"Searches index {number}.\n\nArgs:\n    query: What to find.\n    limit: The most results."
    )
    return search


for number in range(tool_count - 4):
    server.tool(name=f"search_{number}")(make_search(number))

if library == "mcploom":
    server.run("http", port=port) if port else server.run()
elif port:
    import uvicorn

    make_app = server.streamable_http_app if library == "official" else server.http_app
    app = make_app(json_response="stream" not in flags)
    uvicorn.run(
        app, port=port, log_level="warning", access_log=False, server_header=False, timeout_keep_alive=600
    )
else:
    import anyio

    options = {"show_banner": False, "log_level": "ERROR"} if library == "fastmcp" else {}
    anyio.run(lambda: server.run_stdio_async(**options), backend_options={"use_uvloop": True})
