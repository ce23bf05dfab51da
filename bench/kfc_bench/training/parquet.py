"""Parquet files with the columns that verl's data sets read."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kfc.session import Session
from kfc_bench.ledger import open_ledger
from kfc_bench.training.episodes import FULL_REWARD, Episode, episodes, reward
from kfc_schemas.errors import BadInput
from kfc_schemas.job import Job
from kfc_text.showing import readable

_ROWS_PER_GROUP = 128
_RUN_PREFIX = "bench:"
_MESSAGES = pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))
_SHARED = {
    "data_source": pa.string(),
    "messages": _MESSAGES,
    "reward": pa.float64(),
    "extra_info": pa.struct(
        {
            "index": pa.int64(),
            "job": pa.string(),
            "attempt": pa.int64(),
            "model": pa.string(),
            "title": pa.string(),
            "verdict": pa.string(),
            "flags": pa.list_(pa.string()),
        }
    ),
}
_FOR_RL = {
    "prompt": _MESSAGES,
    "ability": pa.string(),
    "reward_model": pa.struct({"style": pa.string(), "ground_truth": pa.string()}),
}
SCHEMAS = {"sft": pa.schema(_SHARED), "rl": pa.schema(_SHARED | _FOR_RL)}


async def write(session: Session, format: str, names: Sequence[str], file: Path) -> tuple[int, Counter[str]]:
    """Returns the number of rows, and how many attempts were left out for each reason."""
    left_out: Counter[str] = Counter()
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        written = await _write(_rows(session, format, await _ids(session, names), left_out), format, draft)
        if not written:
            raise BadInput(f"there is nothing to export; left out: {reasons(left_out) or 'none, as there are no jobs'}")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    return written, left_out


def reasons(left_out: Counter[str]) -> str:
    return "; ".join(f"{count} because {reason}" for reason, count in left_out.items())


async def _ids(session: Session, names: Sequence[str]) -> list[str]:
    ids = []
    for name in names:
        if name == "all":
            ids += [summary.job for summary in await session.summaries()]
        elif name.startswith(_RUN_PREFIX):
            ids += [slot.job for slot in (await open_ledger(session.bus.log, name.removeprefix(_RUN_PREFIX))).slots()]
        else:
            ids.append((await session.find(name)).id)
    return list(dict.fromkeys(ids))


async def _rows(session: Session, format: str, ids: list[str], left_out: Counter[str]) -> AsyncIterator[dict[str, Any]]:
    problems: dict[object, int] = {}
    for job_id in ids:
        job = await session.bus.log.job(job_id)
        for episode in episodes(job) if job else ["the job was not started"]:
            if isinstance(episode, str):
                left_out[episode] += 1
            elif format == "sft" and episode.reward < FULL_REWARD:
                left_out["no patch passed without flags"] += 1
            else:
                row = _row(episode, problems.setdefault(_problem(episode.job), len(problems)), format)
                yield row | await _for_rl(session, episode.job, row) if format == "rl" else row


def _problem(job: Job) -> object:
    target = job.spec.target
    return job.spec.source.tree_id, (target.repro, target.report) if target.kind == "kernel" else target.test_ids


def _row(episode: Episode, problem: int, format: str) -> dict[str, Any]:
    job, best = episode.job, episode.best
    return {
        "data_source": f"kfc/{job.spec.target.kind}",
        "messages": episode.messages(episode.best_step if format == "sft" else None),
        "reward": episode.reward,
        "extra_info": {
            "index": problem,
            "job": job.id,
            "attempt": episode.attempt.number,
            "model": episode.attempt.turns[0].reply.model,
            "title": job.title or "",
            "verdict": best.outcome.verdict.value if best else "no-patch",
            "flags": list(best.flags if best else ()),
        },
    }


async def _for_rl(session: Session, job: Job, row: dict[str, Any]) -> dict[str, Any]:
    patch = next((each for each in job.submissions if reward(each) == FULL_REWARD), None)
    truth = readable(await session.bus.blobs.get(patch.patch.diff)) if patch else ""
    return {
        "prompt": row["messages"][:2],
        "ability": "code_repair",
        "reward_model": {"style": "rule", "ground_truth": truth},
    }


async def _write(rows: AsyncIterator[dict[str, Any]], format: str, file: Path) -> int:
    """A group at a time, since a log can hold more than memory does."""
    written, group = 0, []
    with file.open("wb") as sink, pq.ParquetWriter(sink, SCHEMAS[format]) as writer:
        async for row in rows:
            written += 1
            group.append(row)
            if len(group) == _ROWS_PER_GROUP:
                writer.write_table(pa.Table.from_pylist(group, SCHEMAS[format]))
                group = []
        if group:
            writer.write_table(pa.Table.from_pylist(group, SCHEMAS[format]))
    return written
