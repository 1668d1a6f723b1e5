"""What a project is called, and where it gets mcploom from."""

import json
import keyword
import re
import sys
import unicodedata
from dataclasses import dataclass
from importlib import metadata
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from mcploom_codegen.errors import InputError

# A project's checks and its environment need these names for themselves.
_TOOLING = {"pytest", "mypy", "hatchling", "pip", "uv", "python", "python3", "activate"}
_TAKEN_PACKAGES = {"tests", "test", "src", "mcp", "mcploom_codegen", "mcploom_protocol", "py"}
_VALID_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")


@dataclass(frozen=True)
class Origin:
    """The place that this copy of mcploom was installed from."""

    requirement: str
    local_folder: str | None = None
    """The folder on this machine that holds it, if it is not on a network."""

    @classmethod
    def find(cls) -> "Origin":
        distribution = metadata.distribution("mcploom")
        record = json.loads(distribution.read_text("direct_url.json") or "{}")
        if "url" not in record:
            return cls(f"mcploom=={distribution.version}")
        url = reference = record["url"]
        if vcs := record.get("vcs_info"):
            reference = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        if "subdirectory" in record:
            reference += f"#subdirectory={record['subdirectory']}"
        path = PurePosixPath(unquote(urlsplit(url).path))
        folder = path.parent if "archive_info" in record else path
        return cls(f"mcploom @ {reference}", str(folder) if url.startswith("file:") else None)


@dataclass(frozen=True)
class Project:
    name: str
    """Of the distribution, the console script and the server."""
    package: str

    @classmethod
    def named(cls, wanted: str) -> "Project":
        plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        name = plain if _VALID_NAME.fullmatch(plain) else "-".join(re.findall(r"[A-Za-z0-9]+", plain))
        if not name:
            raise InputError(
                f"a project's name needs ASCII letters or digits, and {wanted!r} has none: give --name"
            )
        package = _canonical(name)
        needed = _requirements({"mcploom", *_TOOLING})
        if package in needed:
            raise InputError(
                f"a project cannot be called {name!r}, because it needs a package or program of that name: "
                f"give another, such as --name {name}-server"
            )
        if package[0].isdigit():
            package = f"server_{package}"
        elif keyword.iskeyword(package) or package in {
            *sys.stdlib_module_names,
            *_TAKEN_PACKAGES,
            *_modules(needed),
        }:
            package += "_server"
        return cls(name, package)


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _requirements(names: set[str]) -> dict[str, metadata.Distribution | None]:
    """These distributions and all that they need, with each one's metadata if it is installed."""
    found: dict[str, metadata.Distribution | None] = {}
    pending = list(names)
    while pending:
        if (name := _canonical(pending.pop())) not in found:
            found[name] = distribution = next(iter(metadata.distributions(name=name)), None)
            needs = (
                each for each in (distribution and distribution.requires) or () if "extra ==" not in each
            )
            pending += [re.split(r"[^\w.-]", each, maxsplit=1)[0] for each in needs]
    return found


def _modules(distributions: dict[str, metadata.Distribution | None]) -> set[str]:
    records = (each.read_text("RECORD") or "" for each in distributions.values() if each)
    return {name for record in records for name in re.findall(r"^\w+(?=/|\.py,)", record, re.MULTILINE)}
