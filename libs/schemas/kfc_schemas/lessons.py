"""What one job teaches the next."""

from typing import Literal

from kfc_schemas.values import Value, Verdict

LessonKind = Literal["experience", "technique", "tools"]
"""Only an `experience` names a remedy, so no other kind is written or recalled."""

FROM_THE_REAL_FIX = "from the real fix"
"""The outcome of a lesson that a benchmark teaches."""


class Situation(Value, frozen=True, kw_only=True):
    """What a job was faced with. A lesson is recalled for jobs in a situation like its own."""

    target: Literal["kernel", "project"] = "kernel"
    topic: str = ""
    """The kind of failure, such as `KASAN: use-after-free`."""
    title: str = ""
    keywords: tuple[str, ...] = ()
    """The functions, files and tests that the failure points to."""


class Lesson(Value, frozen=True, kw_only=True):
    id: str
    text: str
    kind: LessonKind = "experience"
    situation: Situation = Situation()
    outcome: str = ""
    """How the job that taught it ended."""
    author: Literal["model", "log"] = "log"
    remedy: str = ""
    """The whole patch, unless it is too long for a prompt."""

    @property
    def is_sound(self) -> bool:
        """A log may also hold what failed jobs believed."""
        return self.kind == "experience" and self.outcome in (Verdict.FIXED, Verdict.PLAUSIBLE, FROM_THE_REAL_FIX)

    @property
    def told(self) -> str:
        """As a model reads it."""
        return f"{self.situation.title}\n{self.text}\n{self.remedy}".rstrip()
