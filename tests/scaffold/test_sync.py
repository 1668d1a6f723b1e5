import ast
import json
import shutil
import textwrap

import pytest

from mcploom import Client
from tests.scaffold.support import contents, mcploom, mypy, project_module, python, record, save, tool
from tests.support.needs import shared

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
SEARCH = tool("search", {"query": TEXT, "limit": NUMBER}, ["query"])
HEAD = """\
from mcploom import Context
from mcploom.typed import ToolReply

from .generated.base import HandlersBase


class Handlers(HandlersBase):
"""


class Project:
    def __init__(self, folder, *tools):
        self.folder = folder / "shop"
        self.handlers = self.folder / "src/shop/handlers.py"
        mcploom("new", self.folder, "--from", save(folder / "first.json", tools=tools))

    def write(self, methods):
        self.handlers.write_text(HEAD + textwrap.indent(textwrap.dedent(methods).lstrip("\n"), "    "))

    def sync(self, *tools):
        """Syncs twice, and the second time must change nothing."""
        save(self.folder / "contract.json", tools=tools)
        report = mcploom("sync", self.folder)
        once = contents(self.folder)
        assert "Nothing to change" in mcploom("sync", self.folder)
        assert contents(self.folder) == once
        return report

    @property
    def methods(self):
        return textwrap.dedent(self.handlers.read_text().partition("(HandlersBase):\n")[2])

    async def call(self, name, arguments):
        async with Client(project_module(self.folder, "server").server) as client:
            return (await client.call_tool(name, arguments)).content[0].text


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, SEARCH)


def test_a_new_project_needs_no_sync(project):
    before = contents(project.folder)
    mcploom("sync", project.folder / "src", "--check")
    mcploom("sync", project.folder)
    assert contents(project.folder) == before


def test_check_fails_and_writes_nothing(project):
    save(project.folder / "contract.json", tools=[SEARCH, tool("more")])
    before = contents(project.folder)
    assert "handlers.py is out of date" in mcploom("sync", project.folder, "--check", status=1)
    assert contents(project.folder) == before


@pytest.mark.anyio
async def test_handlers_are_added_updated_and_reported(tmp_path):
    project = Project(tmp_path, SEARCH, tool("old"))
    project.write("""
        async def search(self, ctx: Context, *, query: str, limit: int | None = None) -> ToolReply:
            return f"{query} {limit}"

        async def old(self, ctx: Context) -> ToolReply:
            return "mine"
            # The end.
    """)
    changed = tool("search", {"query": TEXT, "sortBy": {"enum": ["a", "b"]}}, ["query"])
    report = project.sync(changed, tool("count", returns=record(result=NUMBER)))
    assert project.methods == textwrap.dedent("""\
        async def search(
            self, ctx: Context, *, query: str, sort_by: Literal["a", "b"] | None = None
        ) -> ToolReply:
            return f"{query} {limit}"

        async def old(self, ctx: Context) -> ToolReply:
            return "mine"
            # The end.

        async def count(self, ctx: Context) -> int:
            raise NotImplementedError
    """)
    assert project.handlers.read_text().startswith("from typing import Literal\n")
    for line in (
        "added count",
        "updated the signature of search",
        "removed the tool 'old'",
        "search still uses limit",
    ):
        assert line in report
    assert "not implemented yet" in await project.call("count", {})


def test_comments_and_own_changes_in_a_signature_stay(project):
    project.write("""
        @retry  # flaky
        async def search(  #opening
            self,
            context: Context,
            *,
            query: str = "all",  # what to find
            # about the limit
            limit: int = 10,  # ours is lower
            debug: bool = False,  # not in the contract
        ) -> str:  # closing
            return query
    """)
    project.sync(tool("search", {"query": TEXT, "page": NUMBER}, ["query"]))
    assert project.methods == textwrap.dedent("""\
        # Before sync: limit: int = 10
        # ours is lower
        @retry  # flaky
        async def search(  #opening
            self,
            context: Context,
            *,
            query: str = "all",  # what to find
            # about the limit
            debug: bool = False,  # not in the contract
            page: int | None = None,
        ) -> str:  # closing
            return query
    """)


def test_where_both_changed_the_users_version_becomes_a_comment(project):
    project.write("""
        async def search(self, ctx: Context, limit: int = 10, query: str = "") -> str:
            return query
    """)
    project.sync(tool("search", {"query": NUMBER, "limit": NUMBER}, ["query"], returns=record(result=NUMBER)))
    assert project.methods == textwrap.dedent("""\
        # Before sync: query: str = ""
        # Before sync: -> str
        async def search(
            self,
            ctx: Context,
            *,
            limit: int = 10,
            query: int,
        ) -> int:
            return query
    """)


def test_the_last_argument_can_go_and_a_first_can_come(project):
    project.write("""
        async def search(self, ctx: Context, *,  # keywords
                         query: str, limit: int | None = None) -> ToolReply: return "found"
    """)
    project.sync(tool("search"))
    assert (
        project.methods == '# keywords\nasync def search(self, ctx: Context) -> ToolReply: return "found"\n'
    )
    project.sync(tool("search", {"query": TEXT}, ["query"]))
    assert "(self, ctx: Context, *, query: str)" in project.methods


@pytest.mark.anyio
async def test_a_newcomer_takes_no_name_that_is_in_use(tmp_path):
    project = Project(tmp_path, tool("a-b", {"x-y": TEXT}, ["x-y"]))
    project.write("""
        def __init__(self) -> None:
            self.cache = {}

        def secret(self) -> str:
            return "a helper"

        async def a_b(self, ctx: Context, *, x_y: str) -> ToolReply:
            return x_y
    """)
    project.sync(tool("a-b", {"x-y": TEXT, "x_y": TEXT}, ["x-y"]), tool("a_b"), tool("secret"), tool("cache"))
    assert await project.call("a-b", {"x-y": "first", "x_y": "second"}) == "first"
    for name in ("a_b", "secret", "cache"):
        assert "not implemented yet" in await project.call(name, {})


def test_a_handler_in_another_base_is_not_hidden_by_a_stub(project):
    project.handlers.write_text(HEAD.replace("(HandlersBase):\n", "(Searching, HandlersBase): pass\n"))
    project.sync(SEARCH, tool("more"))
    assert "def more" in project.handlers.read_text()
    assert "def search" not in project.handlers.read_text()


@pytest.mark.parametrize(
    ("prefix", "encoding", "newline", "indent"),
    [("", "utf-8-sig", "\r\n", "    "), ("# coding: latin-1\n", "latin-1", "\n", "\t")],
)
def test_the_file_keeps_its_encoding_line_ends_and_indent(project, prefix, encoding, newline, indent):
    original = prefix + project.handlers.read_text().replace("    ", indent) + f"{indent * 2}# café\n"
    original = original.replace("\n", newline).encode(encoding)
    project.handlers.write_bytes(original)
    project.sync(SEARCH, tool("more", description="Größe ☃"))
    saved = project.handlers.read_bytes()
    assert saved.startswith(original)
    assert saved.count(b"\n") == saved.count(newline.encode())
    assert "Größe ☃" in ast.get_docstring(ast.parse(saved).body[-1].body[-1])


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("src/shop/handlers.py", "class Handlers(HandlersBase:\n", "handlers.py, line"),
        ("src/shop/handlers.py", "class Other: ...\n", "one class that derives from HandlersBase"),
        ("src/shop/generated/mine.py", "x = 1\n", "which mcploom did not generate"),
        ("contract.json", "{", "is not JSON"),
        ("pyproject.toml", "[project]\n", "[tool.mcploom]"),
    ],
)
def test_bad_input_changes_nothing(project, path, text, message):
    save(project.folder / "contract.json", tools=[tool("other")])
    (project.folder / path).write_text(text)
    before = contents(project.folder)
    assert message in mcploom("sync", project.folder, status=2)
    assert contents(project.folder) == before


def test_a_deleted_generated_folder_comes_back(project):
    before = contents(project.folder)
    shutil.rmtree(project.folder / "src/shop/generated")
    mcploom("sync", project.folder)
    assert contents(project.folder) == before


def test_a_dropped_model_stays_while_code_names_it(tmp_path):
    project = Project(tmp_path, tool("search", {"filter": record(range=record(low=NUMBER))}))
    helpers = project.folder / "src/shop/helpers.py"
    helpers.write_text("from .generated.models import SearchFilter\n")
    assert "models.SearchFilter is no longer in the contract" in project.sync(tool("search"))
    assert project_module(project.folder, "helpers").SearchFilter(range={"low": 1}).range.low == 1
    helpers.unlink()
    project.sync(tool("search"))
    assert "class" not in (project.folder / "src/shop/generated/models.py").read_text()


@pytest.mark.anyio
async def test_written_handlers_survive_the_move_to_the_new_notion_catalogue(tmp_path):
    project = Project(tmp_path, *json.loads(shared("catalogues", "notion@1.9.0.json").read_text())["tools"])
    first, *pieces = project.handlers.read_text().split("        raise NotImplementedError\n")
    bodies = [
        f'        # Comment {n}.\n\n        return "answer {n}"  # Remark {n}.\n' for n in range(len(pieces))
    ]
    project.handlers.write_text(
        first + "".join(body + piece for body, piece in zip(bodies, pieces, strict=True))
    )
    before = await project.call("API-get-user", {"user_id": "u"})

    report = mcploom("sync", project.folder, "--from", shared("catalogues", "notion.json"))

    assert len(bodies) == 19
    assert all(body in project.handlers.read_text() for body in bodies)
    assert report.count("removed the tool") == 3
    assert report.count("added ") == 8
    assert await project.call("API-get-user", {"user_id": "u"}) == before
    assert "answer" in await project.call("API-post-page", {"parent": {"page_id": "p"}, "properties": {}})
    mcploom("sync", project.folder, "--check")
    assert mypy("src", cwd=project.folder) == []
    for check in (["check"], ["format", "--check"]):
        run = python("ruff", *check, "--no-cache", cwd=project.folder)
        assert run.returncode == 0, run.stdout


def test_a_model_stays_for_a_file_in_newer_syntax_that_imports_it_under_another_name(tmp_path):
    project = Project(tmp_path, tool("search", {"filter": record(state=TEXT)}))
    helper = "from .generated import models as m\n\ntype Filter = m.SearchFilter\n"
    project.handlers.with_name("helper.py").write_text(helper)
    assert "models.SearchFilter is no longer in the contract" in project.sync(SEARCH)
    assert project_module(project.folder, "generated.models").SearchFilter(state="open").state == "open"


def test_the_base_class_may_be_imported_under_another_name(project):
    text = project.handlers.read_text().replace("(HandlersBase)", "(Base)")
    project.handlers.write_text(text.replace("import HandlersBase", "import HandlersBase as Base"))
    assert "added more" in project.sync(SEARCH, tool("more"))


@pytest.mark.anyio
async def test_a_handler_under_a_condition_is_not_hidden_by_a_stub(project):
    project.write("""
        if __debug__:
            async def search(self, ctx, **arguments):
                return "mine"
    """)
    assert "search is not written directly in the class" in project.sync(tool("search", {"query": NUMBER}))
    assert await project.call("search", {"query": 1}) == "mine"


def test_a_new_argument_that_hides_a_name_of_the_body_is_reported(project):
    project.write("""
        async def search(self, ctx: Context, *, query: str, limit: int | None = None) -> ToolReply:
            return format(self.sort(order=query))
    """)
    report = project.sync(
        tool("search", dict.fromkeys(("query", "format", "sort", "order"), TEXT), ["query"])
    )
    assert [line for line in report.splitlines() if "uses" in line] == [
        "search now has the argument format, and its body already uses that name"
    ]


def test_attributes_that_are_unpacked_are_not_taken_for_handlers(project):
    project.write("""
        def __init__(self) -> None:
            self.store, self.cache = {}, {}
    """)
    assert "added cache_," in project.sync(SEARCH, tool("cache"))


def test_a_name_that_the_files_encoding_lacks_is_refused(project):
    project.handlers.write_bytes(b"# coding: latin-1\n" + project.handlers.read_bytes())
    save(project.folder / "contract.json", tools=[tool("search", {"关键词": TEXT})])
    before = contents(project.folder)
    assert "save it as UTF-8" in mcploom("sync", project.folder, status=2)
    assert contents(project.folder) == before
