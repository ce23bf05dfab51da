import pytest

from kfc_runtime.proxies import proxy_for
from kfc_schemas.errors import BadInput

P = "http://proxy.test:3128"
ALL = {"ALL_PROXY": P}
CASES = {
    "by scheme": ("https://a.test", {"https_proxy": P, "http_proxy": "other"}, P),
    "not across schemes": ("http://a.test", {"https_proxy": P}, None),
    "never HTTP_PROXY": ("http://a.test", {"HTTP_PROXY": P}, None),
    "lower case first": ("https://a.test", {"https_proxy": P, "HTTPS_PROXY": "other"}, P),
    "empty is unset": ("https://a.test", {"https_proxy": "", **ALL}, P),
    "a bare host": ("http://a.test", {"http_proxy": "u:p@proxy.test"}, "http://u:p@proxy.test:1080"),
    "SOCKS": ("https://a.test", {"all_proxy": "socks5h://proxy.test/"}, "socks5h://proxy.test:1080"),
    "loopback too": ("http://127.0.0.1:8000", ALL, P),
    "all exempt": ("http://a.test", ALL | {"NO_PROXY": "*"}, None),
    "a domain": ("http://www.A.test:81", ALL | {"no_proxy": "b.test, a.TEST"}, None),
    "a leading dot": ("http://a.test", ALL | {"no_proxy": ".a.test"}, None),
    "only whole labels": ("http://data.test", ALL | {"no_proxy": "a.test"}, P),
    "a network": ("http://10.1.2.3", ALL | {"no_proxy": "localhost,10.0.0.0/8"}, None),
    "another network": ("http://11.1.2.3", ALL | {"no_proxy": "10.0.0.0/8,2.3,::1"}, P),
    "IPv6": ("http://[::1]:80", ALL | {"no_proxy": "::1/128"}, None),
    "a bad one that is not needed": ("http://a.test", {"all_proxy": "ftp://x", "no_proxy": "a.test"}, None),
}


@pytest.mark.parametrize(("url", "environment", "expected"), CASES.values(), ids=list(CASES))
def test_the_proxy_is_the_one_that_curl_takes(url, environment, expected):
    proxy = proxy_for(url, environment)
    assert (proxy and proxy.url) == expected


@pytest.mark.parametrize("value", ["socks4://u:secret@x", "http://u:secret@x:port", "http://"])
def test_a_proxy_that_cannot_be_used_is_named_by_its_variable(value):
    with pytest.raises(BadInput, match=r"^all_proxy should") as raised:
        proxy_for("https://a.test", {"all_proxy": value})
    assert "secret" not in str(raised.value)
