"""`mcploom schema`: the models that bindings are generated from."""

from pathlib import Path

import click

from mcploom_codegen.errors import InputError
from mcploom_codegen.files import read_bytes, write_file

OFFICIAL = "https://raw.githubusercontent.com/modelcontextprotocol/modelcontextprotocol/main"


@click.group()
def command() -> None:
    """Add a protocol revision or an extension as a model."""


@command.command()
@click.argument("source")
@click.option("--revision", metavar="DATE", help="The revision's name. [default: from SOURCE]")
@click.option("--extension", metavar="ID", help="Add an extension, such as com.example/notes.")
@click.option(
    "--repository",
    default=OFFICIAL,
    metavar="URL",
    envvar="MCPLOOM_SCHEMA_REPOSITORY",
    show_envvar=True,
    help="Where a revision's name is looked up, as URL/schema/NAME/schema.json. [default: the official one]",
)
def add(source: str, revision: str | None, extension: str | None, repository: str) -> None:
    """Write the model of SOURCE into schema/. SOURCE is a file, a URL, a revision's name, or "draft"."""
    # Imported here so that --help is quick.
    from mcploom_codegen.models import is_revision
    from mcploom_codegen.models.library import (
        MAX_SCHEMA_SIZE,
        enclosing_checkout,
        file_stem,
        project_folder,
        project_library,
    )

    url = source if source.lower().startswith(("http://", "https://")) else None
    if (is_revision(source) or source == "draft") and not Path(source).is_file():
        url = f"{repository.rstrip('/')}/schema/{source}/schema.json"
    content = _download(url, MAX_SCHEMA_SIZE) if url else read_bytes(Path(source).expanduser())
    url = url and _without_secrets(url)
    library = project_library()
    name = library.name_for(content, url or source, revision, extension)
    model = library.derive(content, url or source, name, url)
    library.add(model)
    library.complete(model)  # An overlay that no longer fits is reported before anything is written.
    path = project_folder() / f"{file_stem(model)}.json"
    if path.exists() and not library.is_model_file(path):
        raise InputError(f"{path} is not a model, and would be overwritten; move it first")
    write_file(path, model.to_text())
    click.echo(f"Wrote {path}. Methods: {len(model.methods)}. Types: {len(model.types)}.")
    if extension and not library.own_overlay(model):
        click.echo(f"An overlay for it goes in {project_folder() / 'overlays' / file_stem(model)}.toml.")
    click.echo(f"Next: mcploom generate{'' if enclosing_checkout() else ' --out DIR'}")


def _download(url: str, limit: int) -> bytes:
    """Stops once it is past `limit`."""
    import httpx  # Slow to import, and only a download needs it.

    content = bytearray()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=30) as response:
            if not response.is_success:
                raise InputError(f"cannot download {_without_secrets(url)}: HTTP {response.status_code}")
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > limit:
                    break
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise InputError(f"cannot download {_without_secrets(url)}: {error}") from error
    return bytes(content)


def _without_secrets(url: str) -> str:
    """A model records its URL and is committed, so a password or a token in the query is left out."""
    scheme, _, rest = url.partition("://")
    host, slash, path = rest.partition("?")[0].partition("#")[0].partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"
