"""Metrics. An event is counted by the one process whose append was stored, so no redelivery or replica doubles it."""

import time

from opentelemetry import metrics

from kfc_schemas import events as ev
from kfc_schemas.address import Entry
from kfc_schemas.job import Job, status_after
from kfc_schemas.project import ProjectEvidence
from kfc_schemas.values import Usage

# From a cached lookup to a cold kernel build, and a job that waited for one.
_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 20, 40, 60, 90, 150, 300, 600, 1200, 2400, 3600, 7200, 21600)

_meter = metrics.get_meter("kfc_bus")
_jobs = _meter.create_counter("kfc.jobs.ended", "{job}", "Jobs that finished, failed or were cancelled")
_job_seconds = _meter.create_histogram(
    "kfc.job.duration", "s", "From submission to verdict", explicit_bucket_boundaries_advisory=_SECONDS
)
_stage_seconds = _meter.create_histogram(
    "kfc.stage.duration", "s", "Working time of a request", explicit_bucket_boundaries_advisory=_SECONDS
)
_failures = _meter.create_counter("kfc.stage.failures", "{request}", "Requests that could not be served")
_verdicts = _meter.create_counter("kfc.patches.judged", "{patch}", "Validations of patches")
_lookups = _meter.create_counter("kfc.cache.lookups", "{lookup}", "Builds that were or were not at hand")
_tokens = _meter.create_counter("kfc.model.tokens", "{token}", "Tokens of the model replies in the log")
_dollars = _meter.create_counter("kfc.model.dollars", "{USD}", "Cost of the model replies in the log")
_unpriced = _meter.create_counter("kfc.model.unpriced_replies", "{reply}", "Model replies whose cost is not known")


def appended(entry: Entry, job: Job | None) -> None:
    """`job` is the state before the entry. The clock, which only fails requests, has not read it."""
    event, stage = entry.event, entry.address.stage.removesuffix("-done")
    if isinstance(event, ev.WorkFailed):
        _failures.add(1, {"stage": stage, "kind": event.kind})
    if job is None:
        return
    target = {"target": job.spec.target.kind}
    if isinstance(event, ev.Reply) and event.seconds:
        _stage_seconds.record(event.seconds, {"stage": stage, **target})
    if isinstance(usage := getattr(event, "usage", None), Usage) and usage.tokens:
        _spent(usage, {"stage": stage, "model": getattr(event, "model", None) or job.model or "unknown"})
    match event:
        case ev.JobFinished():
            _jobs.add(1, {"status": "finished", **_judgement(event), **target})
            _job_seconds.record(max(time.time() - job.submitted_at, 0), target)
        case ev.JobFailed() | ev.JobCancelled():
            _jobs.add(1, {"status": status_after(event), "verdict": "none", "flagged": "false", **target})
        case ev.BaselineDone(evidence=baseline) if baseline.was_built:
            _looked_up(f"{baseline.kind}-baseline", baseline.build_cached)
        case ev.ValidationDone(evidence=evidence):
            _verdicts.add(1, {"stage": stage, **_judgement(event), **target})
            if isinstance(evidence, ProjectEvidence) and evidence.commands:
                _looked_up("project-validation", evidence.base_reused)


def _judgement(event: ev.JobFinished | ev.ValidationDone) -> dict[str, str]:
    return {"verdict": str(event.verdict), "flagged": "true" if event.flags else "false"}


def _looked_up(cache: str, hit: bool) -> None:
    _lookups.add(1, {"cache": cache, "result": "hit" if hit else "miss"})


def _spent(usage: Usage, labels: dict[str, str]) -> None:
    _tokens.add(usage.input_tokens - usage.cached_tokens, {**labels, "type": "input"})
    _tokens.add(usage.cached_tokens, {**labels, "type": "cached"})
    _tokens.add(usage.output_tokens, {**labels, "type": "output"})
    if usage.dollars is None:
        _unpriced.add(1, labels)
    else:
        _dollars.add(usage.dollars, labels)
