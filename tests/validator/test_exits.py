"""Ways out that keep what those beside them give up."""

import pytest

from kfc_validator.kernel.flags.review import review
from kfc_validator.kernel.flags.source import ChangedFile

HELD = "WARNING: lock held when returning to user space in box_set"
LEAK = "memory leak in box_set"
SOURCE = """\
static int box_set(struct box *box, int slot, const char __user *from)
{
	char *name = strndup_user(from, 32);
	int err;

	if (IS_ERR(name))
		return PTR_ERR(name);
	if (slot < 0) {
		err = -EINVAL;
		@negative
	}
	err = mutex_lock_interruptible(&box->lock);
	if (err)
		goto free;
	if (box->closed) {
		err = -EPIPE;
		@closed
	} else if (box->slots[slot]) {
		err = -EBUSY;
		@busy
	}
	@more
	err = box_store(box, slot, name);
unlock:
	mutex_unlock(&box->lock);
free:
	kfree(name);
	return err;
}
"""
RIGHT = {"negative": "goto free;", "closed": "goto unlock;", "busy": "goto unlock;", "more": ""}


def source(**holes):
    text = SOURCE
    for name, code in (RIGHT | holes).items():
        text = text.replace(f"@{name}", code.replace("\n", "\n\t"))
    return text


def skipped(before, after, title):
    flags = review([ChangedFile("fs/box.c", source(**before), source(**after))], [title]).flags
    return [flag.partition("box_set() ")[2] for flag in flags if flag.startswith("skipped-release: fs/box.c")]


def test_a_patch_that_unlocks_on_one_of_two_ways_out():
    bug = {"closed": "goto free;", "busy": "goto free;"}

    assert skipped(bug, {"busy": "goto free;"}, HELD) == [
        "still leaves by `goto free;` after `if (box->slots[slot])` without mutex_unlock(&box->lock)"
    ]
    assert skipped(bug, {}, HELD) == []


def test_a_patch_that_frees_on_one_of_two_ways_out():
    bug = {"negative": "return err;", "busy": "mutex_unlock(&box->lock);\nreturn err;"}

    assert skipped(bug, bug | {"busy": "goto unlock;"}, LEAK) == [
        "still leaves by `return err;` after `if (slot < 0)` without kfree(name)"
    ]
    assert skipped(bug, {"negative": "kfree(name);\nreturn err;"}, LEAK) == []


def test_a_patch_that_frees_before_a_way_out_that_others_still_take():
    bug = {"more": "err = box_make_room(box);\nif (err) {\nmutex_unlock(&box->lock);\nreturn err;\n}"}
    patch = {"busy": "mutex_unlock(&box->lock);\nkfree(name);\nreturn err;"}

    assert skipped(bug, bug | patch, LEAK) == ["still leaves by `return err;` after `if (err)` without kfree(name)"]


def test_a_new_way_out_that_forgets_both():
    assert skipped({}, {"more": "if (slot > 7)\nreturn -ERANGE;"}, "KASAN: slab-out-of-bounds Read in box_set") == [
        "now leaves by `return -ERANGE;` after `if (slot > 7)` without mutex_unlock(&box->lock)",
        "now leaves by `return -ERANGE;` after `if (slot > 7)` without kfree(name)",
    ]


@pytest.mark.parametrize(
    "code",
    [
        "if (slot > 7) {\nerr = -ERANGE;\ngoto unlock;\n}",
        "if (slot > 7) {\nmutex_unlock(&box->lock);\nkfree(name);\nreturn -ERANGE;\n}",
        "if (slot > 7) {\nmutex_unlock(&box->lock);\nbox->refused = name;\nreturn -ERANGE;\n}",
        "if (slot > 7) {\nerr = -ERANGE;\ngoto warn;\n}\nif (0) {\nwarn:\npr_warn(text);\ngoto unlock;\n}",
        "do {\nif (box_wait(box))\nbreak;\n} while (box->busy);",
        "if (!mutex_trylock(&box->peer))\ngoto unlock;\nbox_tell(box);\nmutex_unlock(&box->peer);",
    ],
)
def test_right_ways_out(code):
    assert skipped({}, {"more": code}, "KASAN: slab-out-of-bounds Read in box_set") == []


def test_a_way_out_that_the_patch_has_nothing_to_do_with():
    old = {"busy": "goto free;"}

    assert skipped(old, old | {"more": "box_sync(box);"}, "WARNING in box_set") == []


@pytest.mark.parametrize(
    ("title", "code"),
    [
        ("KASAN: double-free in box_set", "mutex_unlock(&box->lock);\nreturn err;"),
        ("WARNING: bad unlock balance in box_set", "goto free;"),
    ],
)
def test_one_release_too_many_is_mended_by_skipping_it(title, code):
    assert skipped({}, {"busy": code}, title) == []
    assert skipped({}, {"busy": code}, "WARNING in box_set") != []
