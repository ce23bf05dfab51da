"""What a repair is given that starts from an earlier patch: a backport, or a revision after review."""

from typing import Literal

from kfc_schemas.values import Blob, Value

Fit = Literal["clean", "moved", "conflict", "present"]
"""`moved`: the lines to change are there, among other lines. `present`: the tree has the changes already."""


class Sighting(Value, frozen=True, kw_only=True):
    """The reproducer has shown the bug on some tree. This is what it takes to call another tree free of it."""

    runs: int = 1
    watch_seconds: float = 0.0
    """Of each run."""
    needs_scans: bool = False


class Original(Value, frozen=True, kw_only=True):
    diff: Blob
    mail: Blob
    """With its author and tags. A bare diff stands for itself."""
    subject: str = ""
    explanation: str = ""
    """Clipped, and without the tags."""
    upstream: str = ""
    """The commit that it is in mainline."""
    job: str = ""
    """That judged it."""
    credit: str = ""
    """What a mail must say of the tool that wrote it."""
    sighting: Sighting | None = None


class Backport(Value, frozen=True, kw_only=True, tag="backport", tag_field="kind"):
    original: Original
    name: str
    """The branch or folder, as the user gave it."""
    label: str
    """The same for a mail's subject, such as `6.1.y`."""
    siblings: tuple[str, ...]
    """The jobs of the whole table, with this one."""
    fit: Fit
    start: Blob | None = None
    """The fix as a diff to this tree, if it fits. It is tried first, and attempts start from it."""
    conflict: str = ""
    has_cause: bool = False
    """The tree's history has the commit that the fix's `Fixes:` tag names."""


class Comment(Value, frozen=True, kw_only=True):
    """One reviewer's mail. A plain comment has only its text."""

    text: Blob
    """With its quotes, which say what it is about."""
    author: str = ""
    subject: str = ""
    id: str = ""
    ancestors: tuple[str, ...] = ()
    recipients: str = ""


class Revision(Value, frozen=True, kw_only=True, tag="revise", tag_field="kind"):
    original: Original
    start: Blob
    """The earlier version as a diff to this tree. Attempts start from it."""
    version: int
    """The one to be made."""
    comments: tuple[Comment, ...] = ()
    """With none, as when a review gave only tags, the earlier version is tried as it is."""
    tags: tuple[str, ...] = ()
    """Those that reviewers gave."""
    in_reply_to: str = ""


Earlier = Backport | Revision


class Response(Value, frozen=True, kw_only=True):
    """What a revision's author says to the reviewers."""

    changes: tuple[str, ...] = ()
    replies: tuple[str, ...] = ()
    """One for each comment. It is empty if none is called for."""
