"""What has become of the programs that were written to give a reported crash."""

from msgspec import Struct

from kfc_schemas.events import BaselineDone, ProgramRan, ProgramShrunk, ProgramSubmitted
from kfc_schemas.evidence import KernelBaseline
from kfc_schemas.values import Blob, Value
from kfc_schemas.wording import counted


class Candidate(Struct, frozen=True):
    """One program, run once. If that gave the crash, it is shrunk and then run afresh."""

    request: ProgramSubmitted
    ran: ProgramRan
    shrunk: ProgramShrunk | None = None
    missed: tuple[Blob, ...] = ()
    """Its forms that did not give the crash in fresh runs."""

    @property
    def unmeasured(self) -> Blob | None:
        """The form to try next. Shrinking may have taken out what made the crash likely."""
        forms = (self.shrunk.program, self.ran.program) if self.shrunk else ()
        return next((form for form in forms if form not in self.missed), None)


class Reproducer(Value, frozen=True, kw_only=True):
    program: Blob
    original: Blob
    """As it was written."""
    statements: int
    original_statements: int
    is_minimal: bool
    """Each of its statements was taken out in turn, and found to be needed."""
    fires: int
    """How many of the fresh `runs` gave the reported crash."""
    runs: int
    seconds: float
    """The longest that one of those took."""

    @classmethod
    def of(cls, candidate: Candidate, program: Blob, measured: BaselineDone) -> "Reproducer":
        shrunk, baseline, first = candidate.shrunk, measured.evidence, candidate.ran.run
        assert shrunk and first and isinstance(baseline, KernelBaseline)
        titles = {measured.title, baseline.reported_title, first.title}
        times = [run.seconds for run in baseline.runs if run.crashed and run.title in titles]
        is_shrunk = program == shrunk.program
        return cls(
            program=program,
            original=candidate.ran.program,
            statements=shrunk.statements if is_shrunk else shrunk.original_statements,
            original_statements=shrunk.original_statements,
            is_minimal=is_shrunk and shrunk.is_minimal,
            fires=len(times),
            runs=len(baseline.runs),
            seconds=max(times, default=0),
        )

    @property
    def rate(self) -> str:
        return f"{self.fires} of {counted(self.runs, 'run')} gave the reported crash, within {self.seconds:.1f} s"

    @property
    def size(self) -> str:
        was = f", shrunk from {self.original_statements}" if self.program != self.original else ""
        return counted(self.statements, "statement") + was
