"""What a reply cost."""

import re

from kfc_llm.settings import is_hosted
from kfc_schemas.spec import Price
from kfc_schemas.values import Usage

_CLOSED_WEIGHTS = re.compile(r"(^|[/.])((chat)?gpt-(?!oss)|o\d|codex|claude|gemini|grok)", re.IGNORECASE)
"""Nobody runs these on a machine of their own, so at a private address they are behind a gateway, and are billed."""


def cost(usage: Usage, price: Price | None, model: str, url: str) -> float | None:
    """The user's price, else the server's figure, else the list price. None is unknown, which is not free."""
    if price is not None:
        return _at(price, usage)
    if usage.dollars is not None:
        return usage.dollars
    return _list_price(usage, model, url) if is_hosted(url) or _CLOSED_WEIGHTS.search(model) else None


def _at(price: Price, usage: Usage) -> float:
    parts = (
        (usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, price.input),
        (usage.cached_tokens, price.cached),
        (usage.cache_write_tokens, price.cache_write),
        (usage.output_tokens, price.output),
    )
    return sum(tokens * (price.input if rate is None else rate) for tokens, rate in parts) / 1e6


def _list_price(usage: Usage, model: str, url: str) -> float | None:
    import genai_prices  # Slow to import. Its table ships with it, so nothing is fetched.

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    # A gateway has a URL of its own, and may put the maker's name before the model's.
    for name, provider_url in ((model, url), (model, None), (model.rpartition("/")[2], None)):
        try:
            return float(genai_prices.calc_price(tokens, name, provider_api_url=provider_url).total_price)
        except (LookupError, ValueError):
            continue
    return None
