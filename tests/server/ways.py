"""Narrows the revisions and transports that a test with the `peer` fixture runs over."""

from tests.server.peer import NEW, OLD


def only(since="", until=NEW, over=("",), eras=False):
    """`over` holds beginnings of the ways' names. `eras` keeps one revision of each era."""

    def applies(revision, way):
        return since <= revision <= until and way.startswith(over) and (not eras or revision in (OLD, NEW))

    def mark(test):
        test.applies = applies
        return test

    return mark


modern = only(since=NEW)
older = only(until=OLD)
both_eras = only(eras=True)
with_forms = only(since="2025-06-18")
