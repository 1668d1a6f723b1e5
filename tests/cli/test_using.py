"""`mcploom inspect`, `call` and `read`."""

import json
import os
import re
import signal
import sys

import pytest

from mcploom_protocol import LATEST, REVISIONS
from tests.cli.running import SHOP, Terminal, mcploom, on_http
from tests.cli.shop import LOGO, NASTY
from tests.support import needs

ERAS = [REVISIONS[-2], LATEST]


def test_inspect_shows_tables():
    shown = mcploom("inspect", SHOP).stdout
    assert shown.startswith(f"shop 1.2\nRevision {LATEST}")
    for row in (
        r"add +a, b +Add two numbers\.",
        "review +code",
        "shop://logo +image/png",
        "shop://signs/{kind}",
    ):
        assert re.search(f"(?m)^{row}", shown)


def test_inspect_shows_one_tool_in_full():
    shown = mcploom("inspect", SHOP, "mirror").stdout
    for row in (
        r"count\? +integer +How many \[default: 1\]",
        r"tags\? +array of string",
        r"filter\.not\.max\?",
    ):
        assert re.search(f"(?m)^{row}", shown)
    assert "Did you mean 'mirror'" in mcploom("inspect", SHOP, "miror", status=2).stderr


def test_what_inspect_prints_as_json_is_a_contract(tmp_path):
    text = mcploom("inspect", SHOP, "--json", "--revision", REVISIONS[0]).stdout
    live = json.loads(text)
    assert (live["revision"], live["serverInfo"]["name"]) == (REVISIONS[0], "shop")
    (tmp_path / "saved.json").write_text(text)
    assert json.loads(mcploom("inspect", tmp_path / "saved.json", "--json").stdout)["tools"] == live["tools"]
    assert "not a running server" in mcploom("call", tmp_path / "saved.json", "add", status=2).stderr


def test_inspect_breaks_no_name_of_a_real_catalogue():
    path = needs.shared("catalogues", "github.json")
    first_words = {line.partition(" ")[0] for line in mcploom("inspect", path).stdout.splitlines()}
    assert {tool["name"] for tool in json.loads(path.read_bytes())["tools"]} <= first_words


def test_call_prints_the_text_or_the_whole_result():
    assert mcploom("call", SHOP, "add", "a=1", "b=2").stdout == "3\n"
    result = json.loads(mcploom("call", SHOP, "add", "a=1", "-a", "-", "--json", input='{"b": 5}').stdout)
    assert result["structuredContent"] == {"result": 6}
    assert mcploom("call", SHOP, "--prompt", "review", "code=1").stdout == "user: Review 1\n"


def test_a_failed_call_exits_with_1_and_shows_the_servers_log():
    done = mcploom("call", SHOP, "crash", status=1)
    assert done.stdout == "" and "the belt snapped" in done.stderr
    assert json.loads(mcploom("call", SHOP, "crash", "--json", status=1).stdout)["isError"]
    assert "timeout" in mcploom("call", "x", "--timeout=0.2", "--", "sleep", "60", status=1).stderr
    exited = mcploom(
        "inspect", "--", sys.executable, "-c", "print('bye', file=__import__('sys').stderr)", status=1
    )
    assert "exited with code 0" in exited.stderr and "bye" in exited.stderr


def test_bad_input_exits_with_2():
    assert "Did you mean 'add'" in mcploom("call", SHOP, "ad", status=2).stderr
    assert "'x' is not an integer" in mcploom("call", SHOP, "add", "a=x", status=2).stderr
    assert "JSON object" in mcploom("call", SHOP, "add", "-a", "[]", status=2).stderr
    assert LATEST in mcploom("call", SHOP, "add", "--revision=1999", status=2).stderr


def test_read_shows_text_and_saves_exact_bytes(tmp_path):
    assert mcploom("read", SHOP, "shop://motto").stdout == "Measure twice\n"
    assert "image/png, 256 bytes" in mcploom("read", SHOP, "shop://logo").stdout
    mcploom("read", SHOP, "shop://logo", "--out", tmp_path / "logo.png")
    assert (tmp_path / "logo.png").read_bytes() == LOGO
    assert mcploom("read", SHOP, "shop://signs/nasty", "--out", "-").stdout == NASTY
    assert mcploom("call", SHOP, "picture", "--out", "-").stdout == "\0\1\2"
    assert "shop://nothing" in mcploom("read", SHOP, "shop://nothing", status=1).stderr


@pytest.mark.parametrize("args", [["read", SHOP, "shop://motto", "--out"], ["install", SHOP, "--config"]])
def test_a_pipe_or_a_device_is_never_replaced(tmp_path, args):
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in mcploom(*args, tmp_path / "pipe", status=2).stderr
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(
    "args",
    [
        ["inspect"],
        ["inspect", "nasty"],
        ["inspect", "--json"],
        ["call", "nasty", "-v"],
        ["call", "nasty", "fail=true"],
        ["call", "nasty", "--json"],
        ["read", "shop://signs/nasty"],
    ],
    ids=" ".join,
)
def test_a_servers_text_cannot_drive_the_terminal(args):
    with Terminal(args[0], SHOP, *args[1:]) as terminal:
        assert terminal.status() == ("fail=true" in args)
        assert "[bold]end[/]" in terminal.screen
        assert not re.search("\x1b]|\x1b\\[2J|[\x07\x9b\u202e]", terminal.screen)


def test_json_output_is_exact_in_any_locale():
    done = mcploom("call", SHOP, "nasty", "--json", env={**os.environ, "PYTHONIOENCODING": "latin-1"})
    assert json.loads(done.stdout)["content"][0]["text"] == NASTY


def test_progress_is_a_bar_at_a_terminal_and_lines_elsewhere():
    with Terminal("call", SHOP, "sand") as terminal:
        terminal.expect("━.*%.*sanding")
        terminal.expect("smooth")
    done = mcploom("call", SHOP, "sand", "pause=0")
    assert done.stdout == "smooth\n" and "[3/3] sanding" in done.stderr


@pytest.mark.parametrize("revision", ERAS)
def test_a_form_is_asked_checked_and_reviewed(revision):
    with Terminal("call", SHOP, "order", "--revision", revision) as terminal:
        terminal.expect("shop asks: What shall we make")
        terminal.answer(r"wood \(oak \| pine\): ", "elm\n")
        terminal.answer("Not accepted", "oak\n")
        terminal.answer(r"\[2\]: ", "11\n")
        terminal.answer("Not accepted.*10", "\n")
        terminal.answer(r"oiled \(yes \| no\)", "n\n")
        terminal.answer("Send these", "edit\n")
        terminal.answer(r"\[oak\]", "pine\n\n\n")
        terminal.answer("Send these", "y\n")
        terminal.expect(r'"wood": ?"pine",\s*"count": ?2,\s*"oiled": ?false')
        assert terminal.status() == 0 and "\x1b]" not in terminal.screen


def test_ctrl_c_at_a_question_ends_the_command():
    with Terminal("call", SHOP, "order") as terminal:
        terminal.expect("wood")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.status() == 1
        assert "Traceback" not in terminal.screen and "Fatal" not in terminal.screen


def test_piped_answers():
    answered = mcploom("call", SHOP, "order", input="oak\r\n3\r\nyes\r\n").stdout
    assert json.loads(answered) == {"wood": "oak", "count": 3, "oiled": True}
    assert "Cancelled" in mcploom("call", SHOP, "order", status=1).stderr
    assert "Cancelled" in mcploom("call", SHOP, "order", input="elm\noak\n3\nyes\n", status=1).stderr


def test_a_page_is_shown_with_its_real_site_and_needs_consent():
    pay = ["call", SHOP, "pay", "url=https://bank.example@xn--bnk-qla.example/"]
    done = mcploom(*pay, input="no\n")
    assert done.stdout == "decline\n" and "Site: xn--bnk-qla.example (take care" in done.stderr
    assert mcploom(*pay, input="\n").stdout == "cancel\n"
    assert mcploom(*pay, input="yes\n").stdout == "accept\n"


def test_a_url():
    with on_http(SHOP) as url:
        assert mcploom("call", url, "add", "a=2", "b=2", "-H", "X-Team: a").stdout == "4\n"
        assert "404" in mcploom("inspect", f"{url}/nothing", status=1).stderr


def test_a_reference_server():
    everything = ["--", *needs.node_command("mcp-server-everything")]
    assert re.search("(?m)^get-sum +a, b", mcploom("inspect", *everything).stdout)
    assert "is 3.5" in mcploom("call", "get-sum", "a=1", "b=2.5", *everything).stdout
