"""Comparing and building the URLs of resources and issuers. Identifiers stay the exact strings given."""

import ipaddress
from urllib.parse import urlsplit, urlunsplit

from mcploom.errors import DefinitionError

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
DEFAULT_PORTS = {"http": 80, "https": 443}


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def path_of(url: str) -> str:
    return urlsplit(url).path.rstrip("/")


def bare(url: str) -> str:
    """The URL without its user, query and fragment, any of which may hold a secret."""
    return origin(url) + urlsplit(url).path


def with_query(url: str, query: str) -> str:
    parts = urlsplit(url)
    return urlunsplit(parts._replace(query=f"{parts.query}&{query}" if parts.query else query))


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def covers(resource: str, url: str) -> bool:
    """Whether `url` is the resource or lies under it."""
    try:
        outer, inner = urlsplit(resource), urlsplit(url)
        outer_site, inner_site = (
            (parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS.get(parts.scheme))
            for parts in (outer, inner)
        )
    except ValueError:
        return False
    return (
        outer_site == inner_site
        and f"{path_of(url)}/".startswith(f"{path_of(resource)}/")
        and outer.query in ("", inner.query)
    )


def setting(name: str, url: str, *, secure: bool = True) -> str:
    """Checks a URL that the program's author gave."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in DEFAULT_PORTS and parts.hostname and parts.port != 0 and not parts.fragment
    except ValueError:
        sound = False
    if not sound or url != url.strip():
        raise DefinitionError(f"{name} must be a URL such as https://example.com, not {url!r}")
    if secure and parts.scheme != "https" and not is_loopback(url):
        raise DefinitionError(f"{name} must use HTTPS unless it is on this machine, and {url!r} does not")
    return url
