"""Finding a server's authorization server, and that one's endpoints (RFC 9728 and RFC 8414)."""

from dataclasses import dataclass

from pydantic import Field

from mcploom.auth import urls
from mcploom.auth.challenge import Challenge
from mcploom.auth.errors import excerpt
from mcploom.auth.fetch import Document, Fetcher, Reply
from mcploom.errors import AuthError


class ResourceMetadata(Document):
    resource: str
    authorization_servers: list[str] = Field(min_length=1)
    scopes_supported: list[str] | None = None
    dpop_bound_access_tokens_required: bool | None = None


class IssuerMetadata(Document):
    issuer: str
    authorization_endpoint: str | None = None
    token_endpoint: str | None = None
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    introspection_endpoint: str | None = None
    jwks_uri: str | None = None
    scopes_supported: list[str] | None = None
    grant_types_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    dpop_signing_alg_values_supported: list[str] | None = None
    client_id_metadata_document_supported: bool | None = None
    authorization_response_iss_parameter_supported: bool | None = None


class NoMetadataError(AuthError):
    """Every place where a document could be says that it is not there."""


@dataclass(frozen=True)
class Discovery:
    """Where and how to get a token for one server."""

    server: str
    resource: str
    issuer: IssuerMetadata
    default_scopes: list[str]
    wants_dpop: bool


async def discover(fetcher: Fetcher, server: str, challenge: Challenge, preferred: str | None) -> Discovery:
    """Of several issuers, takes the `preferred` one or else the first."""
    metadata = await discover_resource(fetcher, server, challenge.parameters.get("resource_metadata"))
    if metadata is None:
        return Discovery(server, urls.bare(server), await discover_own_issuer(fetcher, server), [], False)
    issuers = metadata.authorization_servers
    issuer = await discover_issuer(fetcher, preferred if preferred and preferred in issuers else issuers[0])
    wants_dpop = metadata.dpop_bound_access_tokens_required or (
        "dpop" in challenge.schemes and "ES256" in (issuer.dpop_signing_alg_values_supported or ())
    )
    return Discovery(server, metadata.resource, issuer, metadata.scopes_supported or [], wants_dpop)


async def discover_resource(fetcher: Fetcher, server: str, named: str | None) -> ResourceMetadata | None:
    root = urls.origin(server) + urls.RESOURCE_METADATA
    for url in [named] if named else dict.fromkeys([root + urls.path_of(server), root]):
        reply = await fetcher.get(url)
        if named or not is_absent(reply):
            metadata = reply.parse(ResourceMetadata)
            # Otherwise a server could obtain tokens that are meant for another.
            if not urls.covers(metadata.resource, server):
                raise AuthError(
                    f"{urls.bare(server)} says that it is {excerpt(metadata.resource)}, which is another "
                    "resource. Connect to that URL, or correct the server's resource setting"
                )
            return metadata
    return None


async def discover_issuer(fetcher: Fetcher, issuer: str, *other_spellings: str) -> IssuerMetadata:
    try:
        root, path = urls.origin(issuer), urls.path_of(issuer)
    except ValueError:
        raise AuthError(f"The issuer {excerpt(issuer)} is not a URL") from None
    places = [
        f"{root}/.well-known/oauth-authorization-server{path}",
        f"{root}/.well-known/openid-configuration{path}",
        f"{root}{path}/.well-known/openid-configuration",
    ]
    problem: AuthError | None = None
    for url in dict.fromkeys(places):
        reply = await fetcher.get(url)
        if is_absent(reply):
            continue
        try:
            metadata = reply.parse(IssuerMetadata)
        except AuthError as error:
            problem = problem or error
            continue
        if metadata.issuer in (issuer, *other_spellings):
            return metadata
        found, wanted = excerpt(metadata.issuer), excerpt(issuer)
        problem = AuthError(f"{reply.url} is about the issuer {found!r}, which is not exactly {wanted!r}")
    raise problem or NoMetadataError(f"{excerpt(issuer)} publishes no authorization server metadata")


async def discover_own_issuer(fetcher: Fetcher, server: str) -> IssuerMetadata:
    """A server from before resource metadata is its own issuer, perhaps with just the default endpoints."""
    root = urls.origin(server)
    try:
        return await discover_issuer(fetcher, root, f"{root}/")
    except NoMetadataError:
        return DefaultEndpoints(
            issuer=root,
            authorization_endpoint=f"{root}/authorize",
            token_endpoint=f"{root}/token",
            registration_endpoint=f"{root}/register",
            code_challenge_methods_supported=["S256"],
        )


class DefaultEndpoints(IssuerMetadata):
    """A guess. The server may as well take fixed tokens, and know nothing of OAuth."""


def is_absent(reply: Reply) -> bool:
    # Sites that answer every path with their front page are common.
    front_page = reply.status == 200 and reply.body.lstrip().startswith(b"<")
    return front_page or (400 <= reply.status < 500 and reply.status != 429)
