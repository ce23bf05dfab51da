import asyncio
import json
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from kfc_runtime.bodies import ACCEPTED, BadBody, read_body
from kfc_runtime.proxies import proxy_for, route_to
from kfc_schemas.errors import BadCall
from kfc_text.showing import one_line

_SECONDS = 30
_MAX_BYTES = 4 << 20
_HINTS = {403: "; its settings must list the json format", 429: "; it is limiting requests"}


@dataclass(frozen=True)
class WebSearch:
    """Search the web, as for a mail thread or documentation. Gives titles and excerpts; pages cannot be opened."""

    name: ClassVar[str] = "web_search"
    searxng_url: str

    class Args(BaseModel, extra="forbid"):
        query: str = Field(min_length=1, max_length=300)
        limit: int = Field(default=5, ge=1, le=10)

    async def __call__(self, args: Args) -> str:
        match await self._ask(args.query):
            case {"results": [], "unresponsive_engines": [_, *_]}:
                raise _failure("has no results, and some of its engines did not respond")
            case {"results": list(results)}:
                shown = [_shown(result) for result in results if isinstance(result, dict)][: args.limit]
                return "\n\n".join(shown) or "No page matches."
            case _:
                raise _failure("did not answer in SearXNG's format")

    async def _ask(self, query: str) -> Any:
        """Redirects are not followed, so the configured host is the only one that hears the query."""
        import httpx2

        url = httpx2.URL(self.searxng_url)
        url = url.copy_with(path=url.path.rstrip("/").removesuffix("/search") + "/search")
        try:
            proxy = proxy_for(str(url))
            transport = httpx2.AsyncHTTPTransport(proxy=proxy.url if proxy else None)
            async with (
                asyncio.timeout(_SECONDS),
                httpx2.AsyncClient(timeout=None, headers=ACCEPTED, transport=transport) as client,
                client.stream("GET", url.copy_merge_params({"q": query, "format": "json"})) as response,
            ):
                if response.status_code != 200:
                    raise _failure(f"answered HTTP {response.status_code}{_HINTS.get(response.status_code, '')}")
                encoding = response.headers.get("content-encoding", "")
                return json.loads(await read_body(response.aiter_raw(), encoding, _MAX_BYTES, "it"))
        except BadBody as error:
            raise _failure(f"sent too much, or in a damaged form: {error}") from None
        except (httpx2.HTTPError, TimeoutError) as error:
            raise _failure(f"did not answer ({type(error).__name__}){route_to(str(url))}") from None
        except ValueError:
            return None


def _shown(result: dict[str, Any]) -> str:
    lines = (one_line(str(result.get(field) or ""), 600) for field in ("title", "url", "content"))
    return "\n".join(filter(None, lines)).encode(errors="replace").decode()


def _failure(what: str) -> BadCall:
    return BadCall(f"The search server {what}. Go on without it.")
