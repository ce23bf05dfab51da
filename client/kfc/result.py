"""What has become of a job."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from kfc.reports.outcome import as_text, model_warnings, reason_of
from kfc.session import Session
from kfc_schemas.errors import BadInput
from kfc_schemas.events import JobFinished
from kfc_schemas.evidence import Evidence
from kfc_schemas.job import Job
from kfc_schemas.values import Verdict
from kfc_schemas.wording import iso_time
from kfc_text.showing import listed, readable


@dataclass(frozen=True, repr=False)
class Result:
    _session: Session
    state: Job
    """All that the log says of the job."""
    status: str
    """`finished`, unless this came from `JobHandle.wait` or `JobHandle.peek`."""
    patch: bytes | None
    """The best one, whatever its verdict. Where it quotes a secret of the tree, it has a stand-in."""
    reproducer: bytes | None = None
    """The C source of one that the job has found."""

    @classmethod
    async def of(cls, session: Session, job: Job) -> Self:
        reproducer = await session.bus.blobs.get(job.reproducer.program) if job.reproducer else None
        return cls(session, job, session.status(job.id, job.status), await session.patch_of(job), reproducer)

    def __repr__(self) -> str:
        return f"<Result of job {self.job}: {self.verdict or self.status}{', flagged' if self.flags else ''}>"

    @property
    def job(self) -> str:
        return self.state.id

    @property
    def verdict(self) -> Verdict | None:
        return self._end.verdict if self._end else None

    @property
    def passed(self) -> bool:
        return self.verdict is not None and self.verdict.passed

    @property
    def flags(self) -> tuple[str, ...]:
        """Signs that the patch only hides the symptom."""
        return self._end.flags if self._end else ()

    @property
    def reason(self) -> str:
        return reason_of(self.state, self.status)

    @property
    def evidence(self) -> Evidence | None:
        return self.state.chosen.outcome.evidence if self.state.chosen else None

    @property
    def guilty(self) -> str | None:
        """The id of the commit that brought the bug in, if a bisection is sure of it."""
        blame = self.state.blame
        return blame.commit.id if blame and blame.commit else None

    @property
    def _end(self) -> JobFinished | None:
        return self.state.end if isinstance(self.state.end, JobFinished) else None

    def unmasked_patch(self) -> bytes:
        """With the tree's secrets in place of their stand-ins, so that it applies to the user's files."""
        from kfc_workspace.screening import restored

        if self.patch is None:
            raise BadInput(f"job {self.job} has no patch")
        with self._session.scope():
            return restored(self.patch, Path(self.state.spec.source.origin))

    async def apply(self, *, flagged: bool = False, merge: bool = True) -> bool:
        """Change the job's folder, unless it has the patch already. One that has not passed is refused.

        Without `merge`, so is a tree that has moved on since the job began.
        """
        from kfc.applying import apply

        with self._session.scope():
            return await apply(self._session, self.state, self._proven(flagged), merge=merge)

    async def commit(self, *, flagged: bool = False, merge: bool = False) -> str | None:
        """As `apply`, and commit the patch alone with its mail's message. None if HEAD has the patch."""
        from kfc.applying import commit

        with self._session.scope():
            return await commit(self._session, self.state, self._proven(flagged), merge=merge)

    def _proven(self, flagged: bool) -> bytes:
        if not (self.passed and self.patch):
            why = f"it ended as {self.verdict}, {self.reason}" if self.verdict else self.reason
            raise BadInput(f"job {self.job} has no patch that is shown to work: {why}")
        if self.flags and not flagged:
            raise BadInput(
                f"the patch of job {self.job} is flagged ({listed(self.flags)}); "
                "review it, and then give --flagged, or flagged=True"
            )
        return self.patch

    async def mail(self) -> bytes:
        """The patch as a mail for `git am`. Nothing is sent."""
        from kfc.mail.exporting import draft_of

        with self._session.scope():
            return (await draft_of(self._session, self.state)).data

    def text(self) -> str:
        """What `kfcctl show` prints."""
        return as_text(self.state, self.status, self.patch, self.reproducer)

    async def replies(self) -> dict[int, bytes]:
        """A revision's drafts of mails to the reviewers, by the numbers of their comments. Nothing is sent."""
        from kfc.mail.composing import replies

        with self._session.scope():
            return await replies(self.state, self.state.chosen, self._session.bus.blobs) if self.state.chosen else {}

    def junit(self) -> str:
        """JUnit XML for a CI system."""
        from kfc.reports import junit

        return junit.of(self.state, self.status)

    def markdown(self) -> str:
        """A summary for a CI run's page or a pull request."""
        from kfc.reports import markdown

        return markdown.of(self.state, self.status, self.patch)

    def as_json(self) -> dict[str, Any]:
        """What `kfcctl show --json` prints."""
        job, chosen = self.state, self.state.chosen
        tried = [(each.patch, each.outcome.verdict, each.flags) for each in job.submissions]
        fields = {
            "job": job.id,
            "status": self.status,
            "verdict": self.verdict,
            "flags": self.flags,
            "reason": self.reason,
            "title": job.title,
            "submitted_at": iso_time(job.submitted_at),
            "source": job.spec.source,
            "driver": getattr(job.spec.task, "driver", None),
            "subject": chosen and chosen.patch.subject,
            "explanation": chosen and chosen.patch.explanation,
            "response": chosen and chosen.patch.response,
            "patch": None if self.patch is None else readable(self.patch),
            "reproducer": None if self.reproducer is None else readable(self.reproducer),
            "reproduction": job.reproducer,
            "p_value": self.evidence and self.evidence.p_value,
            "baseline": job.baseline and job.baseline.evidence,
            "evidence": self.evidence,
            "remarks": chosen.remarks if chosen else [],
            "claims": chosen.claims if chosen else [],
            "objections": chosen.objections if chosen else [],
            "review": chosen and chosen.review,
            "choice": self._end.choice if self._end else "",
            "commit": self.guilty,
            "blame": job.blame,
            "probes": job.bisection.probes,
            "steps": job.steps,
            "usage": job.usage,
            "warnings": model_warnings(job),
            "submissions": [
                {"attempt": patch.attempt, "round": patch.round, "verdict": verdict, "flags": flags}
                for patch, verdict, flags in tried
            ],
        }
        return dict(msgspec.to_builtins(fields))
