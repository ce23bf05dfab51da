"""One HTTP exchange with the endpoint, through `openai`."""

import asyncio
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from kfc_llm.settings import ModelSettings
from kfc_runtime.bodies import ACCEPTED, BadBody
from kfc_text.decoding import decode
from kfc_text.showing import one_line

if TYPE_CHECKING:
    from openai import AsyncOpenAI

CONNECT_SECONDS = 5.0
SHORTEST_REAL_KEY = 12
"""Local servers get keys such as `none`. Hiding that word in a reply would corrupt the code in it."""
SILENCE = 0
"""In place of a status, when the connection failed or timed out. The text is then the cause."""


@dataclass(frozen=True)
class Answer:
    """An HTTP response, with keys hidden."""

    status: int
    text: str
    body: Any = None
    """None unless it is JSON."""
    retry_after: float | None = None

    @property
    def message(self) -> str:
        error = self.body[0] if isinstance(self.body, list) and self.body else self.body
        for field in ("error", "detail", "message"):
            if isinstance(error, dict) and error.get(field):
                error = error[field]
        if isinstance(error, str):
            return error
        return self.text if self.body is not None else re.sub(r"<[^<>]*>", " ", self.text)


class Transport:
    def __init__(self, settings: ModelSettings, reply_limit: int) -> None:
        self._reply_limit = reply_limit
        self._settings = settings
        self._client: AsyncOpenAI | None = None
        self._opening = asyncio.Lock()

    async def ask(self, path: str, request: dict[str, Any] | None, seconds: float) -> Answer:
        """Posts the request, or without one gets the path."""
        async with self._opening:
            client = self._client = self._client or await asyncio.to_thread(self._create_client)
        import openai

        sent = client.post(path, body=request, cast_to=bytes) if request else client.get(path, cast_to=bytes)
        try:
            async with asyncio.timeout(seconds):
                return self._answer(200, await sent, {})
        except openai.APIStatusError as error:
            return self._answer(error.status_code, error.response.content, error.response.headers)
        except TimeoutError:
            return Answer(SILENCE, f"no reply within {round(seconds, 1):g} s")
        except (openai.APIError, BadBody) as error:
            return Answer(SILENCE, one_line(self._settings.redact(_root_cause(error))))

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

    def _create_client(self) -> "AsyncOpenAI":
        import openai  # Slow to import, and many jobs need no model.

        from kfc_llm.carrier import Carrier

        url, carrier = urlsplit(self._settings.url), Carrier(self._reply_limit)
        # Here, a proxy that cannot be used is bad input and no outage, and certificates load off the event loop.
        carrier.route(self._settings.url)
        return openai.AsyncOpenAI(
            base_url=url._replace(query="", fragment="").geturl(),
            default_query=dict(parse_qsl(url.query)),
            api_key=self._settings.key or "none",
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            max_retries=0,
            default_headers=ACCEPTED,
            http_client=openai.DefaultAsyncHttpxClient(transport=carrier),
        )

    def _answer(self, status: int, content: bytes, headers: Mapping[str, str]) -> Answer:
        text = self._settings.redact(decode(content), SHORTEST_REAL_KEY)
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            body = None
        return Answer(status, text, body, retry_after(headers))


def _root_cause(error: BaseException) -> str:
    cause = str(error)
    while deeper := error.__cause__ or error.__context__:
        error = deeper
        cause = "connection refused" if isinstance(error, ConnectionRefusedError) else str(error) or cause
    return cause


def retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None
