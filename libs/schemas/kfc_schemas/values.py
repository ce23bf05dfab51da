"""Values that events share. They are stored in users' logs: a new field needs a default, and none may go away."""

from enum import StrEnum
from typing import Any, Literal

import msgspec


class Value(msgspec.Struct, frozen=True):
    pass


class Blob(Value, frozen=True):
    """Bytes in the object store, named by their SHA-256."""

    digest: str
    size: int


class ParcelBase(Value, frozen=True, kw_only=True):
    """A commit that workers can fetch, and that a parcel's files are laid over."""

    url: str
    commit: str
    removed: Blob | None = None
    """The commit's paths that the tree lacks, each followed by a NUL."""


class HistoryPack(Value, frozen=True, kw_only=True):
    """The commits that a bisection needs, and that a parcel's base lacks."""

    pieces: tuple[Blob, ...]
    """Joined, they are a git pack."""
    prefix: str = ""
    """The tree's place in the repository."""
    shallow: tuple[str, ...] = ()
    """The commits whose parents it lacks."""


class Parcel(Value, frozen=True, kw_only=True):
    """A tree, for workers that cannot read its origin."""

    pieces: tuple[Blob, ...] = ()
    """Joined, they are a tar archive of files and links, plain or in gzip."""
    base: ParcelBase | None = None
    history: HistoryPack | None = None


class Source(Value, frozen=True, kw_only=True):
    """An unchanging snapshot of a source tree."""

    tree_id: str = ""
    """Empty in a job from the intake, whose commit or parcel alone says what the tree is."""
    origin: str
    """The folder or git URL that the snapshot was taken from."""
    commit: str | None = None
    """The commit that history starts at; None for a tree without history."""
    from_commit: bool = False
    """The snapshot holds exactly that commit, not the folder's working files."""
    parcel: Parcel | None = None


Depth = Literal["quick", "usual", "thorough"]
"""How far the further checks of a passing patch go. `quick` leaves them out."""


class Claim(Value, frozen=True):
    """One line of what the further checks have shown of a patch, or have left open."""

    check: str
    shown: bool
    text: str
    program: Blob | None = None
    """The C source of the run that shows a fault. It can be given as a reproducer."""

    def __str__(self) -> str:
        return f"{'Shown' if self.shown else 'Not shown'}: {self.text}"


class Verdict(StrEnum):
    FIXED = "fixed"
    SAME_CRASH = "same-crash"
    DIFFERENT_CRASH = "different-crash"
    REGRESSION = "regression"
    NOT_REPRODUCED = "not-reproduced"
    INCONCLUSIVE = "inconclusive"
    DOES_NOT_APPLY = "does-not-apply"
    BUILD_FAILED = "build-failed"
    BOOT_FAILED = "boot-failed"
    DID_NOT_RUN = "did-not-run"
    NO_PATCH = "no-patch"
    PLAUSIBLE = "plausible"
    CLEANFIX = "cleanfix"
    NOISEFIX = "noisefix"
    NONEFIX = "nonefix"
    NEGFIX = "negfix"
    INVALID = "invalid"
    REPRODUCED = "reproduced"
    BISECTED = "bisected"

    @property
    def passed(self) -> bool:
        return self in (Verdict.FIXED, Verdict.PLAUSIBLE, Verdict.REPRODUCED, Verdict.BISECTED)


class Usage(Value, frozen=True, kw_only=True):
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider served from its cache."""
    cache_write_tokens: int = 0
    """The part that it wrote to its cache, which may cost more."""
    output_tokens: int = 0
    dollars: float | None = 0.0
    """None when the model's price is not known."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            dollars=None if self.dollars is None or other.dollars is None else self.dollars + other.dollars,
        )


class ToolSpec(Value, frozen=True, kw_only=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """The JSON Schema of the arguments."""


class Call(Value, frozen=True, kw_only=True):
    """A tool call as the model wrote it."""

    name: str
    arguments: str
    """Meant to be a JSON object, but kept verbatim when it is not."""
    id: str = ""
    """The provider's id for a native call; empty for a call written as text."""
    extra_content: dict[str, Any] | None = None
    """What the provider attached to the call and expects back, such as a thought signature."""


class RecordedReply(Value, frozen=True, kw_only=True):
    text: str = ""
    calls: tuple[Call, ...] = ()
    finish_reason: str | None = None
    """A call that was cut off did not run, and must not run in a replay."""


class RecordedReview(Value, frozen=True, kw_only=True):
    diff: str
    """The digest of the patch."""
    root_cause: str = ""
    objections: tuple[str, ...] = ()


class RecordedChallenge(Value, frozen=True, kw_only=True):
    diff: str
    """The digest of the patch."""
    replies: tuple[RecordedReply, ...] = ()


class Trajectory(Value, frozen=True, kw_only=True):
    """The replies of a job's attempts, which the `replay` driver gives again in order."""

    attempts: tuple[tuple[RecordedReply, ...], ...]
    note: str = ""
    reviews: tuple[RecordedReview, ...] = ()
    challenges: tuple[RecordedChallenge, ...] = ()
    search: tuple[RecordedReply, ...] = ()
    """For a reproducer."""


SEARCH = -1000
"""The `attempt` of the events of the search for a reproducer. It lies beyond the numbers of a job's challenges."""


ToolMode = Literal["native", "text", "mixed"]
"""`mixed` offers native tools, and also explains how to write a call as text."""
