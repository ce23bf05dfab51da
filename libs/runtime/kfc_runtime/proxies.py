"""Which proxy a request goes through. The rules are curl's, and so git's; Python's libraries each have their own."""

import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from kfc_schemas.errors import BadInput

_DEFAULT_PORTS = {"http": 1080, "https": 443, "socks5": 1080, "socks5h": 1080}
# A CGI program gets HTTP_PROXY from a request's header, which is why curl does not read it.
_VARIABLES = {"http": ("http_proxy",), "https": ("https_proxy", "HTTPS_PROXY")}


@dataclass(frozen=True)
class Proxy:
    url: str = field(repr=False)
    variable: str

    def __str__(self) -> str:
        """Without its password."""
        parts = urlsplit(self.url)
        return f"the proxy {parts.scheme}://{parts.netloc.rpartition('@')[2]} of {self.variable}"


def proxy_for(url: str, environment: Mapping[str, str] = os.environ) -> Proxy | None:
    target = urlsplit(url)
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    host = (target.hostname or "").removesuffix(".")
    if exempt.strip() == "*" or any(_covers(entry, host) for entry in exempt.lower().replace(",", " ").split()):
        return None
    for variable in (*_VARIABLES.get(target.scheme, ()), "all_proxy", "ALL_PROXY"):
        if value := environment.get(variable, "").strip():
            return Proxy(_completed(value, variable), variable)
    return None


def route_to(url: str) -> str:
    """To follow the address in an error, since a proxy's failure looks like that of the server behind it."""
    proxy = proxy_for(url)
    return f" (through {proxy})" if proxy else ""


def _covers(entry: str, host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        domain = entry.removeprefix(".").removesuffix(".")
        return host == domain or host.endswith(f".{domain}")
    try:
        return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False


def _completed(value: str, variable: str) -> str:
    try:
        parts = urlsplit(value if "://" in value else f"http://{value}")
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and value.isprintable() and " " not in value:
            port = "" if parts.port else f":{_DEFAULT_PORTS[parts.scheme]}"
            return f"{parts.scheme}://{parts.netloc.removesuffix(':')}{port}"
    except ValueError:
        pass
    raise BadInput(f"{variable} should name an HTTP, HTTPS or SOCKS5 proxy, such as http://proxy.example:3128")
