"""Which model to ask, and where."""

import ipaddress
from typing import Any, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from pydantic import Field, SecretStr, field_validator

from kfc_llm.protocols import OWN_FIELDS
from kfc_runtime.settings import Settings
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Repair
from kfc_schemas.wire import Effort, ModelProtocol

OPENAI_URL = "https://api.openai.com/v1"


class ModelSettings(Settings):
    model: str | None = None
    base_url: SecretStr | None = Field(default=None, validation_alias="OPENAI_BASE_URL")
    api_key: SecretStr | None = Field(default=None, validation_alias="OPENAI_API_KEY")
    model_retries: int = Field(default=7, ge=0)
    """Seven retries span a minute, the window of most rate limits."""
    model_timeout: float = Field(default=600, gt=0)
    """Seconds to wait for one reply."""
    model_protocol: ModelProtocol | Literal["auto"] = "auto"
    reasoning_effort: Effort | None = None
    further_fields: str = Field(default="{}", max_length=10_000, validation_alias="KFC_MODEL_FIELDS")
    """Kept as text, so that settings can be hashed. It is logged with each reply, hence the limit."""

    @field_validator("further_fields")
    @classmethod
    def _only_further_fields(cls, text: str) -> str:
        try:
            fields = msgspec.json.decode(text, type=dict)
        except (msgspec.DecodeError, RecursionError):
            raise ValueError('it takes a JSON object, such as {"temperature": 0.6}') from None
        if own := sorted(OWN_FIELDS & fields.keys()):
            raise ValueError(f"KFC sets `{own[0]}` itself")
        return text

    @classmethod
    def of(cls, task: Repair) -> Self:
        """What the job has chosen, and for the rest this process's settings."""
        return cls.load(model=task.model, reasoning_effort=task.reasoning_effort)

    @property
    def fields(self) -> dict[str, Any]:
        return msgspec.json.decode(self.further_fields, type=dict[str, Any])

    @property
    def key(self) -> str:
        return self.api_key.get_secret_value().strip() if self.api_key else ""

    @property
    def url(self) -> str:
        return self.base_url.get_secret_value().strip() if self.base_url else OPENAI_URL

    @property
    def origin(self) -> str:
        """The part of the URL that is safe to show: a key can sit in its user, path or query."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def require_model(self) -> str:
        """The model's name. Raises `BadInput` for settings that no request could succeed with."""
        name = (self.model or "").strip()
        if not name:
            raise BadInput("no model is configured; set KFC_MODEL, and OPENAI_API_KEY or OPENAI_BASE_URL")
        if not _is_http_url(self.url):
            raise BadInput("OPENAI_BASE_URL is not a valid URL; it should look like http://localhost:8000/v1")
        if self.base_url is None and not self.key:
            raise BadInput("OPENAI_API_KEY is not set; set it, or set OPENAI_BASE_URL to a server that needs no key")
        if not (self.key.isascii() and self.key.isprintable()):
            raise BadInput("OPENAI_API_KEY holds a character that no key has; copy it again")
        return name

    def redact(self, text: str, shortest: int = 4) -> str:
        """Hide the key and whatever in the URL may be one. A secret below `shortest` is taken for a placeholder."""
        parts = urlsplit(self.url)
        in_url = [parts.username or "", parts.password or ""]
        in_url += [pair.partition("=")[2] for pair in parts.query.split("&")]
        in_url += [segment for segment in parts.path.split("/") if len(segment) >= 16]
        secrets = {self.key, *in_url, *map(unquote, in_url), *(value for _, value in parse_qsl(parts.query))}
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= shortest:
                text = text.replace(secret, "[hidden]")
        return text


def is_hosted(url: str) -> bool:
    """Whether the address is a public one."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        suffix = host.rpartition(".")[2]
        private = ("localhost", "localdomain", "local", "internal", "lan", "svc", "test")
        return "." in host and not suffix.isdigit() and suffix not in private


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        plain = url.isprintable() and " " not in url
        return plain and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
