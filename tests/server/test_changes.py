import pytest

from tests.server.peer import KEY, NEW, OLD, unique
from tests.server.ways import modern, only


@pytest.mark.parametrize("kind", ["tool", "prompt", "resource"])
def test_adding_and_removing_notifies(peer, kind):
    name, key = (f"new://{unique()}", "uri") if kind == "resource" else (unique(), "name")
    stop = peer.listen(**{f"{kind}sListChanged": True})
    for remove in (False, True):
        peer.call("change", kind=kind, name=name, remove=remove)
        peer.notification(f"{kind}s/list_changed")
        assert (name in peer.listed(f"{kind}s/list", f"{kind}s", key)) != remove
    stop()


def test_only_watched_resources_notify(peer):
    first, second = f"notes://{unique()}", f"notes://{unique()}"
    stop = peer.listen(resourceSubscriptions=[first])
    peer.call("touch", uri=second)
    peer.call("touch", uri=first)
    assert peer.notification("resources/updated")["uri"] == first
    stop()
    stop = peer.listen(resourceSubscriptions=[second])
    peer.call("touch", uri=first)
    peer.call("touch", uri=second)
    assert peer.notification("resources/updated")["uri"] == second
    assert peer.received("resources/updated") == []
    stop()


@modern
def test_each_subscription_gets_its_own_notifications(peer):
    uri = f"notes://{unique()}"
    wanted = {"notifications": {"resourceSubscriptions": [uri]}}
    ids = [peer.start("subscriptions/listen", wanted) for _ in range(2)]
    for _ in ids:
        peer.notification("subscriptions/acknowledged")
    for remove in (False, True):
        peer.call("change", kind="resource", name=uri, remove=remove)
    peer.call("touch", uri=uri)
    assert {peer.notification("resources/updated")["_meta"][KEY + "subscriptionId"] for _ in ids} == set(ids)
    assert peer.inbox == []
    for id in ids:
        peer.cancel(id)


@only(since=NEW, over=("memory", "http"))
def test_one_change_reaches_both_eras(world, way):
    uri, peers = f"notes://{unique()}", [world.peer(revision, way[1]) for revision in (OLD, NEW)]
    stops = [peer.listen(resourceSubscriptions=[uri]) for peer in peers]
    peers[0].call("touch", uri=uri)
    for peer, stop in zip(peers, stops, strict=True):
        assert peer.notification("resources/updated")["uri"] == uri
        stop()
