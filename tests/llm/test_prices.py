import pytest

from kfc.inputs import parse_price
from kfc_llm.prices import cost
from kfc_schemas.errors import BadInput
from kfc_schemas.spec import Price
from kfc_schemas.values import Usage

HOSTED, LOCAL = "https://gateway.example.com/v1", "http://localhost:11434/v1"
PLAIN = {"input_tokens": 1000, "output_tokens": 100}
READ = {"input_tokens": 100_000, "cached_tokens": 95_000}
WRITTEN = {"input_tokens": 100_000, "cache_write_tokens": 100_000}

COSTS = {
    "the user's price": ("m", HOSTED, "2,10", {**PLAIN, "dollars": 9}, 0.003),
    "the user's cached rate": ("m", HOSTED, "10,50,1", READ, 0.145),
    "a free cache": ("m", HOSTED, "10,50,0", READ, 0.05),
    "no cached rate": ("m", HOSTED, "10,50", READ, 1),
    "the user's rate for writes": ("m", HOSTED, "$10, $50, $1, $12.5", WRITTEN, 1.25),
    "no rate for writes": ("m", HOSTED, "10,50,1", WRITTEN, 1),
    "the server's figure": ("m", LOCAL, None, {**PLAIN, "dollars": 0.25}, 0.25),
    "the list price": ("gpt-4o-mini", HOSTED, None, PLAIN, 0.00021),
    "the list price of cached input": ("gpt-4o-mini", HOSTED, None, {**PLAIN, "cached_tokens": 1000}, 0.000135),
    "the list price of writes": ("gpt-6-astra", HOSTED, None, WRITTEN, 1.25),
    "behind a local gateway": ("openai/gpt-4o-mini", LOCAL, None, PLAIN, 0.00021),
    "open weights, hosted": ("gpt-oss-120b", HOSTED, None, {"input_tokens": 100_000}, 0.0039),
    "open weights, local": ("deepseek-r1:70b", LOCAL, None, PLAIN, None),
    "OpenAI's open weights, on the network": ("openai/gpt-oss-120b", "http://10.0.0.2/v1", None, PLAIN, None),
    "unknown": ("m", HOSTED, None, PLAIN, None),
}


@pytest.mark.parametrize(("model", "url", "price", "usage", "dollars"), COSTS.values(), ids=list(COSTS))
def test_cost(model, url, price, usage, dollars):
    used = Usage(**{"dollars": None, **usage})
    assert cost(used, price and parse_price(price), model, url) == pytest.approx(dollars)


def test_a_price_has_two_to_four_rates():
    assert parse_price("1,2") == Price(input=1, output=2)
    for text in ("1", "1,2,", "1,2,-1", "1,2,nan", "1,2,3,4,5"):
        with pytest.raises(BadInput, match="--price takes"):
            parse_price(text)
