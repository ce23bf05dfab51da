from kfc_text.showing import clip, listed, one_line, plain, readable, visible


def test_what_could_hide_text_is_shown_as_its_code():
    assert visible("a\x1b[1m\u202eb\r\n\tc") == "a\\x1b[1m\\u202eb\n\tc"
    assert plain("\x1b[1;31ma\x1b]0;title\x07") == "a\\x1b]0;title\\x07"
    assert readable(b"\xc3\xa9\xe9") == "é\\xe9"


def test_long_text_is_shortened_and_says_so():
    assert (clip("abcd", 4), clip("abcdefg", 4)) == ("abcd", "ab\n[... 3 characters left out ...]\nfg")
    assert (one_line(" a\n b "), one_line("abcdefg", 6)) == ("a b", "abc...")
    assert (listed(["a", "b\nc"], 2), listed("abcde")) == ("a, b c", "a, b, c and 2 more")
