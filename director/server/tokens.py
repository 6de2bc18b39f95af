"""Checks a UAA's tokens, with the key in the settings. The UAA itself is never asked."""

import jwt
import msgspec

from director.server.authorization import Caller
from planners.domain.settings import Settings

_RSA = ("RS256", "RS384", "RS512")
_HMAC = ("HS256", "HS384", "HS512")
_REFRESH_MARK = "-r"


class _Claims(msgspec.Struct):
    jti: str
    scope: list[str] = []
    user_name: str | None = None
    client_id: str | None = None


def bearer_of(authorization: str, settings: Settings, director_uuid: str) -> Caller | None:
    """Returns the bearer of the access token in a header, or None if there is no valid one.

    Each key is tried only with its own kind of algorithm, so a token cannot choose how it is checked.
    """
    scheme, _, token = authorization.partition(" ")
    for key, algorithms in ((settings.uaa_public_key, _RSA), (settings.uaa_symmetric_key, _HMAC)):
        if key and scheme.lower() == "bearer" and (claims := _claims(token.strip(), key, algorithms)):
            name = claims.user_name or claims.client_id
            if name and name.isprintable() and claims.jti and not claims.jti.endswith(_REFRESH_MARK):
                return Caller.of_token(name, claims.scope, director_uuid)
    return None


def _claims(token: str, key: str, algorithms: tuple[str, ...]) -> _Claims | None:
    """As in BOSH, the scopes stand for the audience, and a UAA whose clock is ahead is no fault."""
    try:
        payload = jwt.decode(token, key, algorithms, {"require": ["exp"], "verify_aud": False, "verify_iat": False})
        return msgspec.convert(payload, _Claims)
    except (jwt.InvalidTokenError, msgspec.ValidationError):
        return None
