"""An authorization server. Authlib does the protocol; this file gives it tables in memory and routes."""

import secrets
import time
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

import anyio
from authlib.oauth2 import rfc6749, rfc7009, rfc7523, rfc7591, rfc7636, rfc7662, rfc9068, rfc9207
from authlib.oauth2.rfc6749 import grants
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

METHODS = ["none", "client_secret_basic", "client_secret_post", "private_key_jwt"]


@dataclass
class User:
    name: str

    def get_user_id(self):
        return self.name


class Client(rfc6749.ClientMixin):
    def __init__(self, client_id, client_secret=None, redirect_uris=(), scope=None, key=None, **unused):
        self.client_id, self.secret, self.key = client_id, client_secret, key
        self.redirect_uris, self.scope = redirect_uris, scope

    def get_client_id(self):
        return self.client_id

    def get_allowed_scope(self, scope):
        return " ".join(each for each in (scope or "").split() if each in (self.scope or scope).split())

    def get_jwks(self):
        return self.key

    def check_redirect_uri(self, redirect_uri):
        return redirect_uri in self.redirect_uris

    def check_client_secret(self, client_secret):
        return client_secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return (method == "none") == (self.secret is None and self.key is None)

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return True


class Record(SimpleNamespace, rfc6749.TokenMixin):
    """A code or a pair of tokens."""

    revoked = False

    def get_redirect_uri(self):
        return self.redirect_uri

    def get_scope(self):
        return self.scope

    def check_client(self, client):
        return client is self.client

    def is_expired(self):
        return time.time() >= self.expires_at

    def is_revoked(self):
        return self.revoked

    def is_refresh_token_active(self):
        return not self.revoked


class CodeGrant(grants.AuthorizationCodeGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = METHODS

    def save_authorization_code(self, code, request):
        fields = {**request.payload.data, "scope": request.scope}
        self.server.codes[code] = Record(**fields, code=code, user=request.user, client=request.client)

    def query_authorization_code(self, code, client):
        record = self.server.codes.get(code)
        return record if record and record.client is client else None

    def delete_authorization_code(self, authorization_code):
        del self.server.codes[authorization_code.code]

    def authenticate_user(self, authorization_code):
        return authorization_code.user


class RotatingRefreshGrant(grants.RefreshTokenGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = METHODS
    INCLUDE_NEW_REFRESH_TOKEN = True

    def authenticate_refresh_token(self, refresh_token):
        record = self.server.find(refresh_token, "refresh_token")
        return record if record and not record.revoked else None

    def authenticate_user(self, refresh_token):
        return refresh_token.user

    def revoke_old_credential(self, refresh_token):
        refresh_token.revoked = True


class MachineGrant(grants.ClientCredentialsGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = METHODS[1:]


class PrivateKeyJWT(rfc7523.JWTBearerClientAssertion):
    CLIENT_AUTH_METHOD = "private_key_jwt"

    def __init__(self, server):
        super().__init__()
        self.server = server

    def get_audiences(self):
        return [self.server.issuer]

    def validate_jti(self, claims, jti):
        self.server.assertions[jti] += 1
        return self.server.assertions[jti] == 1


class AccessTokens(rfc9068.JWTBearerTokenGenerator):
    def get_audiences(self, client, user, scope, request=None):
        return request.form["resource"]


class Registration(rfc7591.ClientRegistrationEndpoint):
    def authenticate_token(self, request):
        return "anyone may register"

    def get_server_metadata(self):
        return self.server.metadata()

    def save_client(self, client_info, client_metadata, request):
        return self.server.add_client(**client_info, **client_metadata)


class Introspection(rfc7662.IntrospectionEndpoint):
    def query_token(self, token_string, token_type_hint):
        return self.server.find(token_string, token_type_hint)

    def check_permission(self, token, client, request):
        return True

    def introspect_token(self, token):
        return jwt.decode(token.access_token, self.server.key, algorithms=["ES256"]).claims


class Revocation(rfc7009.RevocationEndpoint):
    def query_token(self, token_string, token_type_hint):
        return self.server.find(token_string, token_type_hint)

    def revoke_token(self, token, request):
        token.revoked = True


class FormRequest(rfc6749.OAuth2Request):
    args = form = property(lambda self: self.payload.data)


class Provider(rfc6749.AuthorizationServer):
    """`user` consents to whatever is asked. `requests` counts endpoints and grants by name."""

    def __init__(self, issuer):
        super().__init__()
        self.issuer = issuer
        self.key = ECKey.generate_key("P-256", auto_kid=True)
        self.user, self.lifetime, self.token_delay, self.down = "alice", 3600, 0, False
        self.clients, self.codes, self.tokens = {}, {}, []
        self.requests, self.assertions, self.asked = Counter(), Counter(), []

        self.register_grant(CodeGrant, [rfc7636.CodeChallenge()])
        self.register_grant(RotatingRefreshGrant)
        self.register_grant(MachineGrant)
        self.register_client_auth_method("private_key_jwt", PrivateKeyJWT(self))
        self.register_token_generator(
            "default",
            AccessTokens(issuer, "ES256", lambda **_: secrets.token_urlsafe(), lambda *_: self.lifetime),
        )
        for endpoint in (Registration, Introspection, Revocation):
            self.register_endpoint(endpoint)
        names_itself = rfc9207.IssuerParameter()
        names_itself.get_issuer = lambda: issuer
        self.register_extension(names_itself)

    def metadata(self):
        return {
            "issuer": self.issuer,
            **{
                f"{name}_endpoint": f"{self.issuer}/{name}"
                for name in ("authorization", "token", "registration", "introspection", "revocation")
            },
            "jwks_uri": f"{self.issuer}/keys",
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": METHODS,
            "authorization_response_iss_parameter_supported": True,
        }

    async def app(self, scope, receive, send):
        if scope["type"] == "http":
            response = await self.answer(Request(scope, receive))
            await response(scope, receive, send)

    async def answer(self, request):
        name = request.url.path[1:]
        self.requests[name] += 1
        if self.down:
            return Response(status_code=503)
        if name == ".well-known/oauth-authorization-server":
            return JSONResponse(self.metadata())
        if name == "keys":
            return JSONResponse(KeySet([self.key]).as_dict(private=False))
        if name == "registration":
            registration = rfc6749.JsonRequest("POST", str(request.url), request.headers)
            registration.payload = BasicOAuth2Payload(await request.json())
            return self.create_endpoint_response("client_registration", registration)
        fields = {**request.query_params, **await request.form()}
        asked = FormRequest(request.method, str(request.url), headers=request.headers)
        asked.payload = BasicOAuth2Payload(fields)
        if name == "authorization":
            self.asked.append(fields)
            user = self.user and User(self.user)
            return self.create_authorization_response(asked, user, self.get_consent_grant(asked, user))
        if name == "token":
            self.requests[fields["grant_type"]] += 1
            response = self.create_token_response(asked)
            await anyio.sleep(self.token_delay)
            return response
        if name in ("introspection", "revocation"):
            return self.create_endpoint_response(name, asked)
        return Response(status_code=404)

    def claims(self, audience, **changes):
        """Those of a good token, but for `changes`. None takes a claim out."""
        claims = {"iss": self.issuer, "aud": audience, "sub": "alice", "exp": time.time() + 3600, **changes}
        return {name: value for name, value in claims.items() if value is not None}

    def mint(self, audience, **changes):
        return jwt.encode({"alg": "ES256", "kid": self.key.kid}, self.claims(audience, **changes), self.key)

    def add_client(self, client_id, **details):
        self.clients[client_id] = Client(client_id, **details)
        return self.clients[client_id]

    def find(self, token, kind):
        return next((record for record in self.tokens if getattr(record, kind, None) == token), None)

    def query_client(self, client_id):
        return self.clients.get(client_id)

    def save_token(self, token, request):
        expires_at = time.time() + token["expires_in"]
        fields = {"scope": None, **token}
        self.tokens.append(Record(**fields, user=request.user, client=request.client, expires_at=expires_at))

    def resolve_jwks(self):
        return self.key

    def send_signal(self, name, *args, **kwargs):
        pass

    def create_oauth2_request(self, request):
        return request

    create_json_request = create_oauth2_request

    def handle_response(self, status, body, headers):
        return (JSONResponse if isinstance(body, dict) else Response)(body, status, dict(headers))
