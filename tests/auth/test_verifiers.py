"""Which tokens a verifier accepts, and how it fares when its issuer changes keys or is down."""

import random
import time

import anyio
import httpx
import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OKPKey, RSAKey

from mcploom.auth import IntrospectionVerifier, InvalidTokenError, JWTVerifier, StaticTokens
from mcploom.errors import AuthError, DefinitionError
from mcploom.principal import Principal
from tests.auth.provider import Provider
from tests.auth.tokens import BAD_TOKENS, segment

pytestmark = pytest.mark.anyio

ISSUER, RESOURCE = "https://login.test", "https://notes.test/mcp"


@pytest.fixture
def provider():
    return Provider(ISSUER)


def verifier_for(provider, **options):
    return JWTVerifier(ISSUER, RESOURCE, transport=httpx.ASGITransport(provider.app), **options)


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_good_token_gives_its_principal(provider):
    token = provider.mint(["https://other.test", RESOURCE], scope="read write", azp="app", team="blue")
    principal = await verifier_for(provider).verify(token)
    assert principal == Principal(subject="alice", issuer=ISSUER, client_id="app", scopes={"read", "write"})
    assert principal.claims["team"] == "blue"


async def test_scopes_may_be_a_list_and_the_audience_another_name(provider):
    verifier = verifier_for(provider, audience="api://notes")
    assert (await verifier.verify(provider.mint("api://notes", scp=["read"]))).scopes == {"read"}


@pytest.mark.parametrize("kind", BAD_TOKENS)
async def test_a_bad_token_is_refused(provider, kind):
    token = BAD_TOKENS[kind](provider, RESOURCE)
    with pytest.raises(InvalidTokenError) as refusal:
        await verifier_for(provider).verify(token)
    assert token not in str(refusal.value)


async def test_no_damaged_token_is_accepted_or_crashes_the_verifier(provider):
    verifier, token, chance = verifier_for(provider), provider.mint(RESOURCE), random.Random(7)
    rest = token.partition(".")[2]
    oddities = [None, 1, [], {}, ["x"], {"a": 1}, True, "", "x"]
    names = ["alg", "kid", "crit", "b64", "typ", "jwk", "jku", "x5c"]
    headers = [*oddities, *({"alg": "ES256", name: value} for name in names for value in oddities)]
    damaged = [f"{segment(header)}.{rest}" for header in headers]
    for _ in range(300):
        start = chance.randrange(len(token) - 3)
        damaged.append(token[:start] + chance.choice(["", ".", "é", "\0", "~"]) + token[start + 2 :])
    for each in damaged:
        with pytest.raises(InvalidTokenError):
            await verifier.verify(each)


@pytest.mark.parametrize(
    ("algorithm", "make_key"),
    [("RS256", RSAKey.generate_key), ("PS384", RSAKey.generate_key), ("Ed25519", OKPKey.generate_key)],
)
async def test_other_algorithms_work_unless_left_out(provider, algorithm, make_key):
    provider.key = make_key()
    token = jwt.encode({"alg": algorithm}, provider.claims(RESOURCE), provider.key, algorithms=[algorithm])
    assert (await verifier_for(provider).verify(token)).subject == "alice"
    with pytest.raises(InvalidTokenError, match="algorithm"):
        await verifier_for(provider, algorithms=["ES256"]).verify(token)


async def test_a_remembered_token_still_expires(provider, skip_ahead):
    verifier, token = verifier_for(provider), provider.mint(RESOURCE, exp=time.time() + 100)
    await verifier.verify(token)
    skip_ahead(100)
    with pytest.raises(InvalidTokenError, match="expired"):
        await verifier.verify(token)


async def test_many_callers_cause_one_fetch_of_the_keys(provider):
    verifier = verifier_for(provider)
    async with anyio.create_task_group() as tasks:
        for number in range(30):
            tasks.start_soon(verifier.verify, provider.mint(RESOURCE, sub=f"user {number}"))
    assert provider.requests["keys"] == 1


async def test_a_new_key_works_at_once_and_ends_the_old_one(provider):
    verifier, old = verifier_for(provider), provider.mint(RESOURCE)
    await verifier.verify(old)
    provider.key = ECKey.generate_key("P-256", auto_kid=True)
    assert (await verifier.verify(provider.mint(RESOURCE, sub="bob"))).subject == "bob"
    with pytest.raises(InvalidTokenError, match="not signed"):
        await verifier.verify(old)


async def test_a_withdrawn_key_ends_when_the_keys_are_next_fetched(provider, skip_ahead):
    verifier, old = verifier_for(provider), provider.mint(RESOURCE)
    await verifier.verify(old)
    provider.key = ECKey.generate_key("P-256", auto_kid=True)
    skip_ahead(301)
    with pytest.raises(InvalidTokenError, match="not signed"):
        await verifier.verify(old)


async def test_forged_tokens_do_not_flood_the_issuer(provider):
    verifier, started = verifier_for(provider), time.time()
    for _ in range(40):
        with pytest.raises(InvalidTokenError):
            await verifier.verify(Provider(ISSUER).mint(RESOURCE))
    assert provider.requests["keys"] <= 2 + (time.time() - started) / 5


async def test_known_keys_outlast_an_outage_for_a_while(provider, skip_ahead):
    verifier, token = verifier_for(provider), provider.mint(RESOURCE)
    await verifier.verify(token)
    provider.down = True
    skip_ahead(400)
    assert (await verifier.verify(token)).subject == "alice"
    with pytest.raises(AuthError, match="not available"):
        await verifier.verify(Provider(ISSUER).mint(RESOURCE))
    skip_ahead(900)
    with pytest.raises(AuthError, match="not available"):
        await verifier.verify(token)
    provider.down = False
    skip_ahead(10)
    assert (await verifier.verify(token)).subject == "alice"


async def test_an_issuer_that_hangs_holds_up_one_request_only(provider, skip_ahead):
    hanging, reached = False, anyio.Event()

    async def app(scope, receive, send):
        if hanging:
            reached.set()
            await anyio.sleep_forever()
        await provider.app(scope, receive, send)

    verifier = JWTVerifier(ISSUER, RESOURCE, transport=httpx.ASGITransport(app))
    token = provider.mint(RESOURCE)
    await verifier.verify(token)
    hanging = True
    skip_ahead(400)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(verifier.verify, token)
        await reached.wait()
        with anyio.fail_after(10):
            assert (await verifier.verify(token)).subject == "alice"
            assert (await verifier.verify(provider.mint(RESOURCE, sub="bob"))).subject == "bob"
        tasks.cancel_scope.cancel()


async def test_an_issuer_is_compared_as_an_exact_string(provider):
    verifier = JWTVerifier(f"{ISSUER}/", RESOURCE, transport=httpx.ASGITransport(provider.app))
    with pytest.raises(AuthError, match=r"not exactly 'https://login\.test/'"):
        await verifier.verify(provider.mint(RESOURCE))


def introspecting(answer):
    """A verifier whose issuer gives this answer, and the list of the requests that it got."""
    requests = []

    async def issuer(request):
        requests.append(request)
        await anyio.sleep(0.01)
        return httpx.Response(200, json=answer)

    options = {"introspection_url": f"{ISSUER}/introspect", "transport": httpx.MockTransport(issuer)}
    return IntrospectionVerifier(ISSUER, RESOURCE, client_id="a", client_secret="b", **options), requests


async def test_introspection_asks_once_for_a_burst_and_again_later(skip_ahead):
    verifier, requests = introspecting({"active": True, "aud": RESOURCE, "sub": "alice"})
    async with anyio.create_task_group() as tasks:
        for _ in range(20):
            tasks.start_soon(verifier.verify, "opaque")
    assert len(requests) == 1
    skip_ahead(11)
    assert (await verifier.verify("opaque")).subject == "alice"
    assert len(requests) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"active": False},
        {"aud": None},
        {"aud": "https://other.test"},
        {"iss": "https://other.test"},
        {"exp": 1},
        {"token_type": "refresh_token"},
    ],
    ids=str,
)
async def test_introspection_checks_the_answer(change):
    verifier, _ = introspecting({"active": True, "aud": RESOURCE, "sub": "alice", **change})
    with pytest.raises(InvalidTokenError):
        await verifier.verify("opaque")


async def test_introspection_does_not_take_the_text_false_for_true():
    verifier, _ = introspecting({"active": "false", "aud": RESOURCE, "sub": "alice"})
    with pytest.raises(AuthError, match="not valid: active"):
        await verifier.verify("opaque")


async def test_static_tokens():
    admin = Principal(subject="root", scopes=frozenset({"write"}))
    verifier = StaticTokens({"first-token": "alice", "second-token\n": admin})
    assert (await verifier.verify("first-token")).subject == "alice"
    assert await verifier.verify("second-token") == admin
    for wrong in ("", "first-toke", "first-token2", "FIRST-TOKEN", "é"):
        with pytest.raises(InvalidTokenError):
            await verifier.verify(wrong)
    assert "first-token" not in repr(vars(verifier))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: JWTVerifier(ISSUER, ""), "needs both"),
        (lambda: JWTVerifier(None, RESOURCE), "needs both"),
        (lambda: JWTVerifier("http://login.test", RESOURCE), "must use HTTPS"),
        (lambda: JWTVerifier("login.test", RESOURCE), "must be a URL"),
        (lambda: JWTVerifier(ISSUER, "https://notes.test:port/mcp"), "must be a URL"),
        (lambda: JWTVerifier(ISSUER, RESOURCE, algorithms=["HS256"]), "drawn from"),
        (lambda: JWTVerifier(ISSUER, RESOURCE, algorithms=["none"]), "drawn from"),
        (lambda: JWTVerifier(ISSUER, RESOURCE, scopes=["offline_access"]), "refresh token"),
        (lambda: StaticTokens({"": "alice"}), "not empty"),
        (lambda: StaticTokens({None: "alice"}), "not empty"),
        (lambda: StaticTokens(["token"]), "a holder for each"),
    ],
)
def test_an_unsafe_or_broken_setting_is_refused(make, cause):
    with pytest.raises(DefinitionError, match=cause):
        make()


def test_a_misspelt_setting_is_not_ignored():
    with pytest.raises(TypeError, match="required_scopes"):
        JWTVerifier(ISSUER, RESOURCE, required_scopes=["read"])
