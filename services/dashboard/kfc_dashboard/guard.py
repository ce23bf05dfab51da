"""Who may read the dashboard, and what a browser may do with its pages."""

import base64
import hmac
import ipaddress
import secrets
from collections.abc import Mapping

from pydantic import SecretStr

from kfc_runtime.settings import Settings
from kfc_schemas.errors import BadInput

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class DashboardSettings(Settings):
    dashboard_token: SecretStr | None = None

    @property
    def token(self) -> str:
        """A secret that was made from a file often ends in a newline."""
        return self.dashboard_token.get_secret_value().strip() if self.dashboard_token else ""


def check_exposure(address: str, token: str) -> None:
    if not token and not ipaddress.ip_address(address).is_loopback:
        raise BadInput(f"other machines can reach {address}; set KFC_DASHBOARD_TOKEN, or leave out --host")


def new_token() -> str:
    return secrets.token_hex(24)


def cookie_for(token: str) -> str:
    """A browser sends a host's cookies to all its ports, so the token itself stays out of them."""
    return hmac.new(token.encode(errors="surrogateescape"), b"cookie", "sha256").hexdigest()


def is_same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(*(text.encode(errors="surrogateescape") for text in (given, wanted)))


def has_token(headers: Mapping[str, str], token: str) -> bool:
    """As a bearer token, or as the password of any user, for which a browser asks by itself."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    given = value.strip().encode("latin-1")
    if scheme.lower() == "basic":
        try:
            given = base64.b64decode(given).partition(b":")[2]
        except ValueError:
            return False
    return scheme.lower() in ("basic", "bearer") and hmac.compare_digest(given, token.encode(errors="surrogateescape"))
