import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kfc_text.decoding import as_utf8, decode, iter_decode

TEXT = "größe 😀\r\n"
SAVED = {
    "plain": TEXT.encode(),
    "marked": TEXT.encode("utf-8-sig"),
    "little-endian": codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"),
    "big-endian": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=list(SAVED))
def test_a_mark_is_obeyed_and_dropped_however_the_bytes_arrive(data):
    assert decode(data) == "".join(iter_decode(bytes([byte]) for byte in data)) == TEXT
    assert as_utf8(data) == TEXT.encode()


def test_nothing_is_guessed():
    assert decode(b"caf\xe9") == "".join(iter_decode([b"caf\xe9"])) == "caf\\xe9"
    assert decode("ab".encode("utf-16-le")) == "a\0b\0"


@given(st.binary())
def test_bytes_without_a_mark_stay_as_they_are(data):
    assert as_utf8(b"+" + data) == b"+" + data


def test_utf16_that_is_cut_short_cannot_be_kept_but_can_be_shown():
    data = "ab".encode("utf-16")[:-1]
    assert decode(data) == "a\\x62"
    with pytest.raises(UnicodeError):
        as_utf8(data)
