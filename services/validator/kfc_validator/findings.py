"""What a check can say of a patch, for kernels and projects alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from kfc_crash.report import Report
from kfc_schemas.values import Claim, Verdict


@dataclass(frozen=True)
class Refuted:
    """The patch is shown to be wrong."""

    verdict: Verdict
    reason: str
    detail: str = ""
    report: Report | None = None
    title: str | None = None


@dataclass(frozen=True)
class Doubt:
    """The runs, however clean, prove nothing."""

    reason: str


@dataclass(frozen=True)
class Flag:
    """The patch may pass, but looks like a way to hide the fault."""

    text: str
    unless: str = ""
    """It is only a guess at what this check can show."""


@dataclass(frozen=True)
class Remark:
    """Worth telling, and no part of the verdict."""

    text: str


Finding = Refuted | Doubt | Flag | Remark | Claim


def standing_flags(findings: Sequence[Finding]) -> tuple[str, ...]:
    claims = [each for each in findings if isinstance(each, Claim)]
    passed = {each.check for each in claims} - {each.check for each in claims if not each.shown}
    return tuple(each.text for each in findings if isinstance(each, Flag) and each.unless not in passed)
