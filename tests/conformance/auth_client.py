"""The client that the official suite's `auth/` scenarios drive. A scenario chooses only the credentials."""

import httpx

from mcploom.auth import ClientCredentials, EnterpriseAuth, MemoryStore, OAuth, WorkloadIdentity
from mcploom.client import Client

# The suite expects this URL as the client's id, and does not fetch it.
METADATA_URL = "https://conformance-test.local/client-metadata.json"


async def consent(url):
    """The suite's authorization server consents at once, and sends the browser on to our listener."""
    async with httpx.AsyncClient(follow_redirects=True, verify=False, trust_env=False) as browser:
        await browser.get(url)


async def issuer_of(url):
    """Whoever is given a secret is told its issuer too. The suite often leaves that to be looked up."""
    async with httpx.AsyncClient(verify=False, trust_env=False) as http:
        path = "/.well-known/oauth-protected-resource" + httpx.URL(url).path
        return (await http.get(httpx.URL(url).join(path))).json()["authorization_servers"][0]


async def credentials(scenario, url, context):
    client_id, secret = context.get("client_id"), context.get("client_secret")
    issuer = context.get("issuer") or (client_id and await issuer_of(url))
    if "idp_issuer" in context:
        return EnterpriseAuth(
            client_id,
            secret,
            issuer=issuer,
            idp_issuer=context["idp_issuer"],
            idp_client_id=context["idp_client_id"],
            id_token=context["idp_id_token"],
        )
    if "valid_jwt" in context:
        return WorkloadIdentity(context["valid_jwt"], client_id=client_id, issuer=issuer)
    if "private_key_pem" in context:
        return ClientCredentials(
            client_id,
            issuer=issuer,
            private_key=context["private_key_pem"],
            algorithm=context.get("signing_algorithm"),
        )
    if "client-credentials" in scenario:
        return ClientCredentials(client_id, secret, issuer=issuer)
    return OAuth(
        issuer=issuer,
        client_id=client_id,
        client_secret=secret,
        client_metadata_url=METADATA_URL,
        browser=consent,
        store=MemoryStore(),
    )


async def run(scenario, url, context, revision):
    auth = await credentials(scenario, url, context or {})
    async with Client(url, auth=auth, revision=revision) as client:
        for tool in (await client.list_tools()).tools:
            await client.call_tool(tool.name, {})
