import json
import random
import sys

import pytest

from mcploom.errors import ConfigError
from mcploom.host.config import Config

PLAIN = '{"mcpServers": {"a": {"command": "run-é", "args": ["-x", "1"], "env": {"K": "v"}}}}'
COMMENTED = """// The team's servers, see https://example.com/"wiki"
{
  /* "b": {"command": "old"}, */
  "servers": {
    "//": "first",
    "a": {"type": "stdio", "command": "run-é", "args": ["-x", 1,], "env": {"K": "v",},}, // mine
    "//": "second",
  },
} // no newline after this"""


def read(tmp_path, content, name="mcp.json", **options):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Config.read(path, **options)


def endpoint(entry):
    return Config({"mcpServers": {"a": entry}}).endpoint("a")


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        COMMENTED,
        COMMENTED.replace("\n", "\r\n"),
        COMMENTED.replace("\n", "\r"),
        PLAIN.encode("utf-8-sig"),
        COMMENTED.encode("utf-16"),
        json.dumps({"editor.tabSize": 2, "mcp": {"servers": json.loads(PLAIN)["mcpServers"]}}),
        json.dumps(json.loads(PLAIN)["mcpServers"]),
        json.dumps({"$schema": "https://schemas.test/a.json", **json.loads(PLAIN)["mcpServers"]}),
    ],
)
def test_every_form_of_a_file_gives_the_same_server(tmp_path, content):
    config = read(tmp_path, content)
    server = config.endpoint("a").server
    assert list(config.entries) == ["a"]
    assert (server.command, server.args, server.env) == ("run-é", ["-x", "1"], {"K": "v"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n"mcpServers": {\n  "a": {} "b": {}}}', "line 3, column 11"),
        (r'{"mcpServers": {"a": {"command": "C:\Users\me"}}}', "backslash twice"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "'a' appears twice"),
        ('{"mcpServers": {"a": {"command": "x"}}, "servers": {"a": {"command": "y"}}}', "two different"),
        ('{"mcpServers": []}', "in an object"),
        ('{"mcpservers": {"a": {"command": "x"}}}', 'no "mcpServers"'),
        ('{"http.proxy": "http://127.0.0.1:3128", "editor.tabSize": 2}', 'no "mcpServers"'),
        ('{"$schema": "https://schemas.test/a.json", "mcp": {"a": {"command": ["x"]}}}', 'no "mcpServers"'),
        ('{"type": "http", "url": "https://a.test/mcp"}', 'no "mcpServers"'),
        ("[]", "JSON object"),
        ("{\u201cservers\u201d: {}}", "Found '\u201c'"),
        ("[" * 100_000, "Cannot parse"),
        (PLAIN.encode("cp1252"), "UTF-8"),
        (PLAIN + "\0 more", "Cannot parse"),
    ],
    ids=lambda each: ascii(each[:30]),
)
def test_a_bad_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(ConfigError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({}, 'needs a "command" or a "url"'),
        ({"command": "x", "url": "http://127.0.0.1/"}, "both"),
        ({"command": "x", "args": "-y z"}, '"args" must be a list'),
        ({"command": "x", "args": [{}]}, r"args\[0\]"),
        ({"command": "x", "env": ["A=1"]}, '"env" must be an object'),
        ({"url": "127.0.0.1:80/mcp"}, "http://"),
        ({"command": "x", "sandboxEnabled": True}, "sandbox"),
        ({"command": "x", "env": {"K": "${NOT_SET_ANYWHERE}"}}, "env.K.*NOT_SET_ANYWHERE is not set"),
        ({"command": "${input:tool}"}, "input 'tool'"),
    ],
)
def test_a_bad_entry_names_the_server_and_the_cause(entry, cause):
    with pytest.raises(ConfigError, match=f"Server 'a': .*{cause}"):
        endpoint(entry)


def test_variables_are_expanded_in_every_field_and_only_once(monkeypatch, tmp_path):
    monkeypatch.setenv("WORD", "w")
    monkeypatch.setenv("TRICKY", "${WORD}\\1")
    args = ["${env:WORD}", "${UNSET_ONE:-d}", "${UNSET_ONE:-${WORD}}", "${TRICKY}", "$WORD"]
    local = {"command": "${WORD}.sh", "args": args, "env": {"K": "<${WORD}>"}, "cwd": f"{tmp_path}/${{WORD}}"}
    server = endpoint(local).server
    assert (server.command, server.env, server.cwd) == ("w.sh", {"K": "<w>"}, tmp_path / "w")
    assert server.args == ["w", "d", "w", "${WORD}\\1", "$WORD"]
    remote = endpoint({"url": "http://127.0.0.1/${WORD}", "headers": {"X-Key": "${WORD}"}})
    assert (remote.server, remote.headers) == ("http://127.0.0.1/w", {"X-Key": "w"})


def test_a_variable_that_only_the_entry_sets_is_left_to_the_launcher():
    entry = {"command": "npx", "args": ["Authorization:${ITS_OWN}"], "env": {"ITS_OWN": "Bearer x"}}
    assert endpoint(entry).server.args == ["Authorization:${ITS_OWN}"]


def test_numbers_and_booleans_stay_as_written(tmp_path):
    config = read(
        tmp_path, '{"a": {"command": "uv", "args": [3.10, 80, 0.0000001], "env": {"D": true, "N": null}}}'
    )
    server = config.endpoint("a").server
    assert (server.args, server.env) == (["3.10", "80", "0.0000001"], {"D": "true"})


def test_a_vs_code_project(tmp_path):
    (tmp_path / ".env").write_text('# secrets\r\nexport A="one two"\r\nB=file\r\n')
    entry = {
        "command": "x",
        "args": ["${workspaceFolder}${/}src", "${input:key}", "${input:mode}"],
        "envFile": "${workspaceFolder}/.env",
        "env": {"B": "entry"},
    }
    document = {"inputs": [{"id": "key"}, {"id": "mode", "default": "fast"}], "servers": {"a": entry}}
    server = (
        read(tmp_path, json.dumps(document), ".vscode/mcp.json", inputs={"key": "k"}).endpoint("a").server
    )
    assert server.args == [str(tmp_path / "src"), "k", "fast"]
    assert (server.env, server.cwd) == ({"A": "one two", "B": "entry"}, tmp_path)


def test_disabled_entries_are_set_aside_unread():
    entries = {"a": {"disabled": True}, "b": {"enabled": False}, "c": {"command": "x", "disabled": False}}
    config = Config({"mcpServers": entries})
    assert (list(config.entries), config.disabled) == (["c"], ["a", "b"])


def test_a_whole_command_line_is_split_and_a_path_with_spaces_is_not():
    server = endpoint({"command": f"{sys.executable} -m 'a b'"}).server
    assert (server.command, server.args) == (sys.executable, ["-m", "a b"])
    assert endpoint({"command": "/opt/My Tools/server"}).server.command == "/opt/My Tools/server"


@pytest.mark.parametrize("content", ["", "\n", "// Soon", "{}", '{"mcpServers": {}}'])
def test_an_empty_config_has_no_servers(tmp_path, content):
    assert read(tmp_path, content).entries == {}


def test_a_server_may_be_called_servers():
    assert list(Config({"servers": {"command": "x"}}).entries) == ["servers"]


KEYS = [
    "mcpServers",
    "servers",
    "mcp",
    "inputs",
    "id",
    "default",
    "command",
    "args",
    "env",
    "url",
    "headers",
    "cwd",
    "envFile",
    "type",
    "disabled",
]
KEYS += ["disabledTools", "a", ""]
LEAVES = [None, True, 0, -1.5, "", " ", "x", "stdio", "http://127.0.0.1/", "${", "${A:-${B}}", "${input:a}"]
LEAVES += ["~nobody-at-all/x", "'", "a\0b", "\ud800", "x" * 300]
SPLINTERS = [*(bytes([each]) for each in b'{}[],:"\\/*\r\n\0\xff'), b"//", b"/*", b"*/", b"\\ud800", b"1e999"]


def random_value(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES)
    if rng.random() < 0.2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {rng.choice(KEYS): random_value(rng, rng.randrange(depth)) for _ in range(rng.randrange(6))}


def random_file(rng):
    if rng.random() < 0.5:
        entry = {rng.choice(["command", "url"]): rng.choice(LEAVES)}
        entry |= {rng.choice(KEYS): random_value(rng, rng.randrange(2)) for _ in range(3)}
        return json.dumps(rng.choice([{"servers": {"a": entry}}, random_value(rng, 4)])).encode()
    data = bytearray(rng.choice([PLAIN, COMMENTED]).encode())
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(len(data))
        data[at : at + rng.randrange(3)] = rng.choice(SPLINTERS)
    return bytes(data)


def test_any_file_gives_servers_or_a_config_error(tmp_path, seed=7, rounds=2000):
    rng, usable = random.Random(seed), 0
    for _ in range(rounds):
        try:
            config = read(tmp_path, random_file(rng))
            for name in config.entries:
                config.shows_tool(name, "t")
                usable += bool(config.endpoint(name).server)
        except ConfigError as error:
            assert "mcp.json" in str(error) or str(error).startswith("Server ")
    assert rounds / 50 < usable < rounds / 2
