"""What a check can say of a patch, for kernels and projects alike."""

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


@dataclass(frozen=True)
class Remark:
    """Worth telling, and no part of the verdict."""

    text: str


Finding = Refuted | Doubt | Flag | Remark | Claim
