"""Scopes, which come as a list or as one string with spaces."""

from collections.abc import Iterable, Mapping


def scope_list(*sources: Iterable[str] | None) -> list[str]:
    """The union of the sources, in order of first mention."""
    lists = (source.split() if isinstance(source, str) else source or () for source in sources)
    return list(dict.fromkeys(scope for scopes in lists for scope in scopes))


def with_implied(scopes: frozenset[str], implied: Mapping[str, list[str]]) -> frozenset[str]:
    """Adds what the scopes imply, at any remove."""
    wider = scopes.union(*(implied.get(scope, ()) for scope in scopes))
    return scopes if wider == scopes else with_implied(wider, implied)
