"""Asks a UAA for a user's tokens, as the `bosh` CLI does."""

import ssl

import httpx
import msgspec

from director.server.log import log
from planners.codes import Code
from planners.domain.settings import Settings
from planners.errors import DirectorError

_CLIENT = "bosh_cli", ""
"""The client without a secret that a UAA for BOSH has, for its users' logins."""
_TIMEOUT = httpx.Timeout(10, connect=3)


class Tokens(msgspec.Struct):
    """A UAA's answer to a grant."""

    access_token: str
    refresh_token: str | None = None


def granted(settings: Settings, **form: str) -> Tokens | None:
    """Returns the tokens for a grant, or None if the UAA refuses it. Each of its addresses is tried in turn."""
    for url in [settings.uaa_url] if settings.uaa_url else settings.uaa_urls:
        try:
            trusted = ssl.create_default_context(cadata=settings.uaa_ca_cert)
            with httpx.Client(base_url=url, verify=trusted, timeout=_TIMEOUT, trust_env=False) as http:
                response = http.post("oauth/token", data=form, auth=_CLIENT, headers={"Accept": "application/json"})
            if response.status_code in (400, 401, 403):
                return None
            return msgspec.json.decode(response.raise_for_status().content, type=Tokens)
        except (httpx.HTTPError, msgspec.DecodeError, ssl.SSLError) as error:
            said = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            log.warning("the UAA gave no token", url=url, error=said)
    fix = "try again; if it lasts, an admin can check the UAA, and 'user_management.uaa' in the settings"
    raise DirectorError(Code.UAAAuthorizationError, "the UAA cannot be asked", fix)
