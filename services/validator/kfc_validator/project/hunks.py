"""The lines that a change adds to a file. No I/O."""

from difflib import SequenceMatcher

from kfc_text.decoding import decode
from kfc_workspace.files import File
from kfc_workspace.scan import Change


def text_of(file: File | None) -> str:
    return decode(file.data) if file else ""


def added(change: Change) -> list[range]:
    """By their numbers in the new file. A line that is only indented anew is not among them."""
    return _new_in(text_of(change.new), text_of(change.old))


def added_text(change: Change) -> list[str]:
    lines = text_of(change.new).split("\n")
    return [lines[number - 1] for hunk in added(change) for number in hunk]


def removed_text(change: Change) -> list[str]:
    return added_text(Change(change.path, change.new, change.old))


def _new_in(text: str, other: str) -> list[range]:
    old, new = ([line.strip() for line in each.split("\n")] for each in (other, text))
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return [range(start + 1, end + 1) for kind, _, _, start, end in steps if kind != "equal" and end > start]
