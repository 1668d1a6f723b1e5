"""Runs the examples of each page, in order, in an empty folder.

| Block | What happens |
| --- | --- |
| `title="name"` | Saved under that name, and imported if it is Python |
| `python` | Run. A `text` block right after it is what it must print |
| `console` | Each `$ ` line is run, and must print the lines under it, in order. `...` skips some |
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```\n(?:\s*^```text\n(.*?)^```\n)?', re.M | re.S)


def run(command, folder, **options):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "HOME": str(folder), "COLUMNS": "110"}
    return subprocess.run(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, **options
    )


def run_python(arguments, folder):
    ended = run([sys.executable, *arguments], folder, stderr=subprocess.PIPE)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def run_console(session, folder):
    for step in re.split(r"^\$ ", session, flags=re.M)[1:]:
        command, *expected = step.replace("\\\n", "").splitlines()
        ended = run(["bash", "-c", command], folder, stderr=subprocess.STDOUT)
        # A command that is shown failing is shown with its message.
        assert ended.returncode == 0 or expected, f"$ {command}\n{ended.stdout}"
        printed = iter(line.strip() for line in ended.stdout.splitlines())
        for line in filter(None, map(str.strip, expected)):
            pattern = ".*".join(map(re.escape, line.split("...")))
            found = line == "..." or any(re.fullmatch(pattern, each) for each in printed)
            assert found, f"$ {command}\ndid not print: {line}\n{ended.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path):
    for language, title, code, output in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(code)
        if language == "python" and title and not output:
            run_python(["-c", "import runpy, sys; runpy.run_path(sys.argv[1])", title], tmp_path)
        elif language == "python":
            (tmp_path / (title or "example.py")).write_text(code)
            printed = run_python([title or "example.py"], tmp_path)
            assert not output or printed.strip() == output.strip()
        elif language == "console":
            run_console(code, tmp_path)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
