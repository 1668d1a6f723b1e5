"""Ranked search over tools: BM25 with stemming, from SQLite's full-text index."""

import re
import sqlite3
import weakref
from collections import Counter
from collections.abc import Mapping

from mcploom.types import Tool

# Each field has an index of its own, so that a long description does not weaken a match in the name.
_WEIGHTS = {"name": 1.0, "summary": 0.8, "details": 0.4}
_PREFIX_WEIGHT = 0.4
_MOST_WORDS = 64
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Chinese and Japanese put no spaces between words, so each character counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_SENTENCE_END = re.compile(r"\.\s")
_FILLER = frozenset(
    _WORD.findall(
        "a an and are as at be by can do does for from how i in into is it its my of on or please that the "
        "this to want what which with you"
    )
)


class Index:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.tools = tools
        self._rows = list(tools.values())
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        fields = [_fields(tool) for tool in self._rows]
        for table in _WEIGHTS:
            self._db.execute(f"CREATE VIRTUAL TABLE {table} USING fts5(text, content='', tokenize=porter)")
            rows = ((row, " ".join(_words(each[table]))) for row, each in enumerate(fields))
            self._db.executemany(f"INSERT INTO {table}(rowid, text) VALUES (?, ?)", rows)

    def search(self, query: str, limit: int) -> list[Tool]:
        words = list(dict.fromkeys(_words(query)))[:_MOST_WORDS]
        whole = " OR ".join(f'"{word}"' for word in words)
        # "repo" finds "repository".
        starts = " OR ".join(f'"{word}"*' for word in words if len(word) > 2)
        scores: Counter[int] = Counter()
        for table, weight in _WEIGHTS.items():
            for match, share in ((whole, 1), (starts, _PREFIX_WEIGHT)):
                found = self._db.execute(f"SELECT rowid, rank FROM {table}(?)", [match]) if match else ()
                for row, rank in found:
                    scores[row] -= rank * weight * share
        # Whoever asks for a tool by its name gets it first.
        name = query.strip()
        ranked = [self._rows[row] for row, _ in scores.most_common()]
        if _WORD.fullmatch(name) is None:
            ranked.sort(key=lambda tool: (tool.name != name, not tool.name.endswith(f"_{name}")))
        return ranked[: max(limit, 0)]


def _fields(tool: Tool) -> dict[str, str]:
    description = tool.description or ""
    title = tool.title or (tool.annotations and tool.annotations.title) or ""
    details = [description]
    properties = tool.input_schema.get("properties")
    for name, schema in properties.items() if isinstance(properties, dict) else ():
        details.append(name)
        if isinstance(schema, dict):
            details += [str(schema.get("description", "")), str(schema.get("enum", ""))]
    summary = _SENTENCE_END.split(description, maxsplit=1)[0][:200]
    return {"name": tool.name, "summary": f"{title} {summary}", "details": " ".join(details)}


def _words(text: str) -> list[str]:
    """Words in lower case. `GitHub` gives both its parts and itself."""
    words = []
    for word in _WORD.findall(text):
        words.append(word)
        if not word.islower() and len(parts := _HUMP.split(word)) > 1:
            words += parts
    return [word for word in map(str.lower, words) if word not in _FILLER]
