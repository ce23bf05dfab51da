"""Reading a review. The mails are model-written."""

import gzip

import pytest

from kfc.mail import reviews
from kfc.mail.message import Message
from kfc_schemas.errors import BadInput

PATCH = Message(subject="foo: widen b", author="Author <author@example.org>")
RENE = "René Reviewer <rene@example.org>"
TAG = f"Reviewed-by: {RENE}"
DIFF = "--- a/foo.c\n+++ b/foo.c\n@@ -1 +1 @@\n-int b;\n+long b;\n"


def mail(body, sender=RENE, subject="Re: [PATCH] foo: widen b", id="r", parents="<v1@x>", more=""):
    headers = f"From: {sender}\nSubject: {subject}\nMessage-ID: <{id}@x>\nReferences: {parents}\n{more}"
    return f"From mboxrd@z Thu Jan  1 00:00:00 1970\n{headers}\n{body}\n\n"


def read(data):
    return reviews.read([("review", data if isinstance(data, bytes) else data.encode())], PATCH)


ONE = mail(f"> +long b;\n\nWhy not u64?\n\n{TAG}\n\n> the rest", more="Content-Type: text/plain; charset=iso-8859-1\n")
SAVED = {
    "mbox": ONE.encode(),
    "a single mail": ONE.partition("\n")[2].encode(),
    "windows": ONE.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": ONE.encode("utf-16"),
    "its own charset": ONE.encode("latin-1"),
    "gzip": gzip.compress(ONE.encode()),
    "twice": (ONE + ONE).encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=list(SAVED))
def test_a_mail_reads_the_same_however_it_was_saved(data):
    review = read(data)
    assert [(each.author, each.body) for each in review.comments] == [(RENE, f"> +long b;\n\nWhy not u64?\n\n{TAG}")]
    assert (review.tags, review.answered, review.version) == ((TAG,), "v1@x", 1)


TAGS = {
    "quoted": (mail(f"> {TAG}\n\nI disagree."), False),
    "within a sentence": (mail(f"Do not add {TAG}"), False),
    "for somebody else": (mail(f"Fine.\n{TAG}", sender="Other <other@example.org>"), False),
    "for another patch": (mail(f"Fine.\n{TAG}", subject="Re: [PATCH] bar: narrow c"), False),
    "from another address": (mail(TAG, sender='"Reviewer, René" <r@example.com>'), True),
    "in lower case": (mail(f"  {TAG.replace('Reviewed', 'reviewed')} "), True),
    "after a suggested diff": (mail(f"{DIFF}\n{TAG}"), True),
    "in plain comments": (f"Subject: too long\n{TAG}\n", True),
}


@pytest.mark.parametrize(("text", "counts"), TAGS.values(), ids=list(TAGS))
def test_a_tag_counts_only_from_its_own_person_and_for_this_patch(text, counts):
    assert read(text).tags == (TAG,) * counts


def test_of_a_thread_only_others_replies_to_the_last_version_of_this_patch_count():
    v2 = "[PATCH net v2 1/2] foo: widen b"
    review = read(
        mail(f"Old.\n{TAG}", id="old")
        + mail(f"Signed-off-by: {PATCH.author}\n---\n{DIFF}", PATCH.author, v2, id="v2")
        + mail("Why?", subject=f"Re: {v2}", id="why", parents="<v2@x>")
        + mail("Because.", PATCH.author, f"Re: {v2}", id="because", parents="<v2@x> <why@x>")
        + mail(TAG, subject="Re: [PATCH net v2 2/2] bar: narrow c", id="bar")
    )
    assert ([each.body for each in review.comments], review.tags) == (["Why?"], ())
    assert (review.version, review.answered) == (2, "v2@x")
    assert review.notes == ("left out 2 mails about other patches or versions",)


@pytest.mark.parametrize("text", [mail("> only a quote"), mail("<p>Hm</p>", more="Content-Type: text/html\n")])
def test_a_review_that_says_nothing_is_refused(text):
    with pytest.raises(BadInput, match="no comment in plain text"):
        read(text)
