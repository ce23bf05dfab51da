"""The secrets in KFC's own settings, so that they can be kept from sandboxes, servers and the log."""

import os
import re
from urllib.parse import unquote

from kfc_runtime.masking import Mask
from kfc_runtime.settings_file import assignments

_SECRET = re.compile(r"OPENAI_API_KEY|KFC_\w+_(KEY|PASSWORD|TOKEN)|OTEL_\w+_HEADERS")
_ADDRESS = re.compile(r"OPENAI_BASE_URL|KFC_\w+_URL")
_PATHS = ("KFC_NATS_KEY",)
# A user, password or token before the host, a value in the query, or a long part of the path.
_IN_ADDRESS = re.compile(r"[^/:@,]+(?=[^/@,]*@)|(?<==)[^&,]+|(?<=[^/]/)[\w-]{16,}")
_IN_HEADERS = re.compile(r"(?:^|,)[^=,]+=(?:\w+ )?([^,]+)")
# Anything shorter is a placeholder, as for a local server that needs no key.
_SHORTEST = 12
_PLACEHOLDER = re.compile(
    r"no.?key|no.?need|not.?(needed|required|used)|dummy|placeholder|your.|token-abc123|^[a-z]{,19}$"
    r"|^0?1234567890?(abcdef)?$",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{12}", re.IGNORECASE)


def own_keys() -> set[bytes]:
    """Those in the settings file count even where the environment overrides them."""
    named, in_addresses = _found()
    return {os.fsencode(key) for key in named | in_addresses}


def own_mask() -> Mask:
    """Leaves alone what source code may hold for reasons of its own, such as a word or an API's version."""
    named, in_addresses = _found()
    keys = named | set(filter(_RANDOM.search, in_addresses))
    return Mask(frozenset(os.fsencode(key) for key in keys if _is_real(key)))


def holds_any(data: bytes, keys: set[bytes]) -> bool:
    """Without its NULs, UTF-16 reads as ASCII."""
    text = data.replace(b"\0", b"")
    return any(key in text for key in keys)


def _is_real(key: str) -> bool:
    return not _PLACEHOLDER.search(key) or (len(key) >= 32 and bool(_RANDOM.search(key)))


def _found() -> tuple[set[str], set[str]]:
    named, in_addresses = [], []
    for name, value in assignments():
        if _SECRET.fullmatch(name) and name not in _PATHS:
            named.append(value.strip())
            in_addresses += _IN_HEADERS.findall(unquote(value)) if name.endswith("_HEADERS") else []
        elif _ADDRESS.fullmatch(name):
            in_addresses += [form for part in _IN_ADDRESS.findall(value) for form in (part, unquote(part))]
    return {key for key in named if len(key) >= _SHORTEST}, {key for key in in_addresses if len(key) >= _SHORTEST}
