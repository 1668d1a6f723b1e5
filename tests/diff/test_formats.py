"""What a server wrote stays text in every format, and the HTML page works in a browser."""

import html
import json
import re
import subprocess

from markdown_it import MarkdownIt

from mcploom_codegen.diff import compare, render
from tests.diff.support import contract, record
from tests.support.needs import program

MARKUP = '</pre><img src=x onerror="document.title=1"> [a](https://example.com) **b** `c` | d &amp; {{ 1 }}'


def marked_up():
    old = contract(record(**{MARKUP: {"enum": [MARKUP, 1]}}), description="Plain")
    new = contract(record(**{MARKUP: {"enum": [1]}}), description=f"{MARKUP}\n# e\n```\n\x1b[2J")
    old["tools"].append({"name": f"</script>{MARKUP}"})
    return compare(old, new, code=True)


def test_markup_stays_text_in_markdown():
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(render(marked_up(), "markdown"))
    assert {token.type for token in tokens}.isdisjoint({"html_block", "code_block"})
    assert sum(token.type == "fence" for token in tokens) == 1
    cells = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "td_open"]
    assert {part.type for cell in cells for part in cell.children} == {"text", "code_inline"}
    assert f"</script>{MARKUP}" in ["".join(part.content for part in cell.children) for cell in cells]


def test_control_characters_do_not_reach_the_terminal():
    text = render(compare({"tools": [{"name": "a\x1b[2J\nb\ud800"}]}, {"tools": []}))
    assert "  a\\x1b[2J b\\ud800: tool removed" in text.splitlines()


def in_browser(report, tmp_path, script):
    """What `script` returns on the page. `choose(name, value)` sets a filter, and gives what is then seen."""
    driver = """<script>
        function choose(name, value) {
          const control = document.forms[0][name];
          control.value = value;
          control.dispatchEvent(new Event("input", {bubbles: true}));
          const items = [...document.querySelectorAll(".item")];
          return items.filter(item => item.checkVisibility()).map(item => item.innerText);
        }
        document.body.textContent = JSON.stringify((() => { SCRIPT })());
    </script>""".replace("SCRIPT", script)
    page = tmp_path / "report.html"
    page.write_text(render(report, "html").replace("</body>", f"{driver}</body>"), encoding="utf-8")
    command = [program("chromium"), "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--disable-background-networking", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    return json.JSONDecoder().raw_decode(html.unescape(re.search("<body>(.*)", dom, re.DOTALL)[1]))[0]


def test_the_page_filters_and_switches_views(tmp_path):
    (tmp_path / "app.py").write_text("from mcploom.types import PingRequest\n")
    report = compare("2025-11-25", "2026-07-28", code=True, scan=tmp_path / "app.py")
    script = """return [
        choose("words", ""), choose("breaks", "servers"), choose("words", "TTLMS"), choose("kind", "method"),
        (choose("kind", ""), choose("view", "code")), (choose("words", ""), choose("view", "uses")),
    ]"""
    everything, servers, searched, none, code, uses = in_browser(report, tmp_path, script)
    assert "method removed" in everything[0]
    assert set(searched) < set(servers) < set(everything)
    assert len(searched) == 1 and "CacheableResult" in searched[0]
    assert none == []
    assert any("class ListToolsResult" in item and "ttl_ms" in item for item in code)
    assert len(uses) == 1 and "app.py:1" in uses[0]


def test_markup_stays_text_on_the_page_and_it_loads_nothing(tmp_path):
    script = """
        document.querySelectorAll("details").forEach(each => each.open = true);
        return [choose("words", "").join(), document.querySelectorAll("[src], [href], a, b").length]
    """
    text, foreign = in_browser(marked_up(), tmp_path, script)
    assert f"</script>{MARKUP}" in text and f"{MARKUP}\n# e" in text
    assert foreign == 0
