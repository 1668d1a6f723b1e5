import json
import random
import sys

import pytest
from click.testing import CliRunner

from mcploom import Host
from mcploom.host import jsonc
from mcploom_codegen.cli import main
from mcploom_codegen.install.jsonc_edit import set_member
from tests.cli.running import mcploom

URL = "http://127.0.0.1:1/mcp"
ENTRY = {"type": "http", "url": URL}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    return tmp_path


def install(*args, status=0):
    done = CliRunner().invoke(main, ["install", *map(str, args)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


@pytest.mark.parametrize(
    ("flags", "file", "section"),
    [
        ("claude-desktop", ".config/Claude/claude_desktop_config.json", "mcpServers"),
        ("claude-code", ".claude.json", "mcpServers"),
        ("claude-code --project", "project/.mcp.json", "mcpServers"),
        ("cursor", ".cursor/mcp.json", "mcpServers"),
        ("cursor --project", "project/.cursor/mcp.json", "mcpServers"),
        ("vscode", ".config/Code/User/mcp.json", "servers"),
        ("vscode --project", "project/.vscode/mcp.json", "servers"),
    ],
)
def test_each_host_has_its_file_and_its_section(home, flags, file, section):
    (home / "project" / "tiny.py").touch()
    install("--host", *flags.split(), "-e", "KEY=secret", "--", sys.executable, "tiny.py", "word")
    entry = json.loads((home / file).read_text())[section]["tiny"]
    assert entry.pop("type", None) == (None if flags == "claude-desktop" else "stdio")
    args = [str(home / "project" / "tiny.py"), "word"]
    assert entry == {"command": sys.executable, "args": args, "env": {"KEY": "secret"}}
    assert (home / file).stat().st_mode & 0o777 == 0o600


@pytest.mark.anyio
@pytest.mark.parametrize("target", ["tiny.py", "tiny:server"])
async def test_the_entry_works_from_another_folder_and_holds_none_of_our_environment(
    home, monkeypatch, target
):
    source = (
        "from mcploom import Server\nserver = Server('My Notes')\nserver.add_tool(lambda: 'hi', name='hi')"
    )
    (home / "project" / "tiny.py").write_text(source)
    monkeypatch.setenv("SECRET", "hunter2")
    printed = mcploom("install", target).stdout
    assert "hunter2" not in printed
    monkeypatch.chdir(home)
    async with Host.from_config(json.loads(printed), approve=lambda *call: True) as host:
        assert (await host.call_tool("My_Notes_hi")).content[0].text == "hi"


@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_every_other_byte_stays(home, newline, encoding):
    head = '// Mine\n{\n\t"theme": "é", /* } */\n\t"mcpServers": {\n\t\t"old": {"command": "x", "n": 1.10}'
    added = f', // keep\n\t\t"new": {{\n\t\t\t"type": "http",\n\t\t\t"url": "{URL}"\n\t\t}}'
    real, link = home / "real.json", home / "link.json"
    real.write_text(f"{head} // keep\n\t}},\n}}", encoding, newline=newline)
    real.chmod(0o640)
    link.symlink_to(real)
    install(URL, "--config", link, "--name", "new")
    assert real.read_bytes() == f"{head}{added}\n\t}},\n}}".replace("\n", newline).encode(encoding)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("content", [b'{"mcpServers": {"a": }', b"[]", b'{"mcpServers": []}', b'{"\xe9": 1}'])
def test_a_config_that_cannot_be_read_is_left_as_it_was(home, content):
    (home / "c.json").write_bytes(content)
    assert "left as it is" in install(URL, "--config", home / "c.json", status=2)
    assert (home / "c.json").read_bytes() == content


@pytest.mark.parametrize("content", ["", " \n", "// soon", '{"mcpServers": null}', "{}"])
def test_an_empty_config(home, content):
    (home / "c.json").write_text(content)
    install(URL, "--config", home / "c.json", "--name", "a")
    assert jsonc.parse((home / "c.json").read_text(), "") == {"mcpServers": {"a": ENTRY}}


def test_another_entry_of_that_name_is_replaced_only_by_force(home):
    same = ["--config", home / "c.json", "--name", "a"]
    install(URL, *same, "-H", "X-Key: k")
    before = (home / "c.json").read_text()
    assert "already" in install(URL, *same)
    assert "--force" in install(f"{URL}2", *same, status=2)
    assert (home / "c.json").read_text() == before
    install(URL, *same, "--force")
    assert json.loads((home / "c.json").read_text()) == {"mcpServers": {"a": ENTRY}}


def test_json_edits_nothing(home):
    assert json.loads(install(URL, "--host", "vscode", "--json")) == {"servers": {"127_0_0_1": ENTRY}}
    assert [path.name for path in home.iterdir()] == ["project"]


def test_an_entry_is_copied_from_another_host(home):
    old = {"type": "sse", "url": URL, "headers": {"X-Key": "k"}}
    (home / "c.json").write_text(json.dumps({"servers": {"old": old, "open": {"url": "${HOME}"}}}))
    assert json.loads(install(f"{home}/c.json#old")) == {"mcpServers": {"old": old}}
    assert "uses variables" in install(f"{home}/c.json#open", status=2)
    assert "takes no URL" in install(URL, "--host", "claude-desktop", status=2)


def random_object(rng, depth):
    def gap():
        return rng.choice(["", "", " ", "\n", "\r\n\t", "\r", ' // "}\n', "// x\r", "/* ,{ */", "/***/"])

    def value():
        if depth and rng.random() < 0.6:
            return random_object(rng, depth - 1)
        return rng.choice(
            ["1.10", "null", r'"\\"', '"//}"', r'"\"/*"', "[]", f"[{{}},{gap()}[1],]", '"\u2028"']
        )

    keys = rng.sample(['"a"', r'"\u0062"', '"c"', '"}"'], rng.randrange(4))
    members = ",".join(f"{gap()}{key}{gap()}:{gap()}{value()}{gap()}" for key in keys)
    return f"{{{members}{rng.choice(['', ',']) if keys else ''}{gap()}}}"


def test_an_edit_changes_one_member_and_only_inserts(seed=3, rounds=1500):
    rng = random.Random(seed)
    for _ in range(rounds):
        text, (section, name) = random_object(rng, 2), rng.choices("abcd", k=2)
        expected = jsonc.parse(text, "before")
        edited = set_member(text, [section, name], ENTRY)
        old = expected.get(section, {})
        if isinstance(old, dict) and name not in old:
            remaining = iter(edited)
            assert all(character in remaining for character in text), text
        expected[section] = {**(old if isinstance(old, dict) else {}), name: ENTRY}
        assert jsonc.parse(edited, "after") == expected, text
