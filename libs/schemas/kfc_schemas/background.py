"""What is known of a crash besides its report. All of it is outside text. Dates are ISO 8601, or empty."""

from kfc_schemas.values import Blob, Value


class Cause(Value, frozen=True, kw_only=True):
    """The commit that a bisection blames."""

    commit: str
    subject: str = ""
    date: str = ""


class Message(Value, frozen=True, kw_only=True):
    text: Blob
    author: str = ""
    date: str = ""


class Background(Value, frozen=True, kw_only=True):
    cause: Cause | None = None
    injection: Blob | None = None
    """A log, or a part of one, with the fault that was injected before the reported crash."""
    discussion: tuple[Message, ...] = ()
    """Oldest first."""
