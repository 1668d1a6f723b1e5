"""The kinds of `AuthError`. None of them holds a token."""

from mcploom.errors import AuthError


class LoginRequiredError(AuthError):
    """The user has to sign in, and this program may not ask them to."""


class OAuthError(AuthError):
    """The authorization server refused. `error` is its code, such as `invalid_grant`."""

    def __init__(self, message: str, error: str) -> None:
        super().__init__(message)
        self.error = error


class InvalidTokenError(AuthError):
    """A verifier refuses a token. The caller gets a 401 with this text."""


def excerpt(text: object) -> str:
    """Another party's text, made short and fit for a terminal or a log."""
    return "".join(char if char.isprintable() else " " for char in str(text)[:300])
