"""`requestState`: secret, tamper-proof, bound to one caller and one request, and short-lived."""

import base64
import hashlib
import json
import os
import time

from mcploom import jsonrpc
from mcploom.errors import InvalidParamsError
from mcploom.jsonrpc import Wire
from mcploom.server.request import Request

_FORMAT = 1
"""Part of the binding, so that a state from a release with another layout is refused, not misread."""
_NONCE_SIZE = 12
_CHANGES_BETWEEN_ROUNDS = ("_meta", "inputResponses", "requestState")


def seal(request: Request, state: Wire) -> str:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    plain = jsonrpc.dump({**state, "expires": time.time() + request.service.limits.input_timeout})
    nonce = os.urandom(_NONCE_SIZE)
    sealed = AESGCM(request.service.core.state_key).encrypt(nonce, plain, _binding(request))
    return base64.urlsafe_b64encode(nonce + sealed).decode()


def unseal(request: Request, text: str) -> Wire:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        data = base64.urlsafe_b64decode(text)
        if base64.urlsafe_b64encode(data).decode() != text:
            raise ValueError("the decoder skips what is not Base64")
        cipher = AESGCM(request.service.core.state_key)
        state: Wire = json.loads(cipher.decrypt(data[:_NONCE_SIZE], data[_NONCE_SIZE:], _binding(request)))
    except (InvalidTag, ValueError):
        raise InvalidParamsError(
            "The requestState is not one that this server gave this caller for this request"
        ) from None
    if state["expires"] < time.time():
        raise InvalidParamsError("The requestState has expired (Limits.input_timeout). Make the call again")
    return state


def _binding(request: Request) -> bytes:
    params = jsonrpc.decode(request.source, request.service.limits)["params"]
    salient = {key: value for key, value in params.items() if key not in _CHANGES_BETWEEN_ROUNDS and value}
    subject = [_FORMAT, request.service.core.info["name"], request.channel.owner, request.name, salient]
    return hashlib.sha256(json.dumps(subject, sort_keys=True).encode()).digest()
