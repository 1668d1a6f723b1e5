import json
import sys

import pytest

from mcploom_codegen.errors import InputError
from mcploom_codegen.targets import fetch_contract, parse_target
from tests.cli import shop
from tests.cli.running import SHOP, mcploom
from tests.support.needs import ROOT

HEAD = "from mcploom import Server\n"


def name_of(target, cwd):
    return json.loads(mcploom("inspect", target, "--json", cwd=cwd).stdout)["serverInfo"]["name"]


def test_files_modules_and_factories(tmp_path):
    package = tmp_path / "my app" / "pkg"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("WORD = 'relative'")
    (package / "main.py").write_text(
        f"{HEAD}from . import WORD\none = Server(WORD)\ntwo = Server('two')\n"
        "def make(): return Server('made')"
    )
    assert name_of("my app/pkg/main.py:one", tmp_path) == "relative"
    assert name_of("pkg.main:make", package.parent) == "made"
    assert ":one, :two" in mcploom("inspect", package / "main.py", status=2).stderr
    assert "no 'three'. Its servers: one, two" in mcploom("run", f"{package}/main.py:three", status=2).stderr


def test_a_script_that_prints_parses_arguments_and_serves_as_it_is_imported(tmp_path):
    (tmp_path / "helper.py").write_text("NAME = 'script'")
    (tmp_path / "json.py").write_text(
        f"{HEAD}import argparse, helper, sys\nargparse.ArgumentParser().parse_args()\n"
        "print('starting', end=''); sys.stdin.read()\nit = Server(helper.NAME)\nit.run()"
    )
    assert name_of("json.py", tmp_path) == "script"


@pytest.mark.parametrize("command", ["run", "inspect", "install"])
def test_a_file_that_fails_shows_its_own_traceback(tmp_path, command):
    (tmp_path / "broken.py").write_text("import no_such_library\n")
    said = mcploom(command, "broken.py", cwd=tmp_path, status=2).stderr
    assert said.startswith("Error: cannot load") and "line 1" in said and "no_such_library" in said
    assert "mcploom_codegen" not in said and "importlib" not in said


def test_a_command_gets_only_the_variables_that_it_is_given(monkeypatch):
    monkeypatch.setenv("SECRET", "mine")
    assert mcploom("call", "variable", "name=SECRET", "--", sys.executable, SHOP).stdout == "unset\n"
    assert (
        mcploom("call", "variable", "name=SECRET", "-e", "SECRET", "--", sys.executable, SHOP).stdout
        == "mine\n"
    )


def test_a_server_in_a_config(tmp_path):
    entry = {"command": sys.executable, "args": [SHOP], "env": {"K": "${UNSET_HERE:-v}"}}
    path = tmp_path / "c#.json"
    path.write_text(json.dumps({"servers": {"my#shop": entry, "b": entry, "off": {"disabled": True}}}))
    assert mcploom("call", f"{path}#my#shop", "variable", "name=K").stdout == "v\n"
    for tail, cause in (("", "It has: my#shop, b"), ("#c", "no server 'c'"), ("#off", "disabled")):
        with pytest.raises(InputError, match=cause):
            parse_target(f"{path}{tail}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("missing.py", "no file missing.py"),
        ("missing.py:app", "no file missing.py"),
        ("missing.json#a", "no file missing.json"),
        ("localhost:8000/mcp", "needs http://"),
        ("http://[bad", "not a valid URL"),
        ("http://127.0.0.1:port/", "not a valid URL"),
        pytest.param(str(ROOT / "README.md"), "A TARGET is", id="prose"),
        (".", "is a folder"),
        ("stdio:", "must follow --"),
        ("stdio:no-such-command-anywhere", "cannot find the command"),
    ],
)
def test_a_bad_target_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_target(text)


@pytest.mark.anyio
async def test_a_contract_is_the_same_from_a_process_and_from_an_object():
    contract = fetch_contract(SHOP)
    assert [each["uriTemplate"] for each in contract.resource_templates] == ["shop://signs/{kind}"]
    assert contract == fetch_contract(shop.server)


def test_an_option_after_the_dashes_gets_a_hint():
    assert "goes before --" in mcploom("client", "--", "some-server", "--out", "client.py", status=2).stderr
