"""What `kfcctl triage` prints of a memory dump, after the crashes in its log."""

from collections.abc import Iterator

from kfc_crash.dumps.values import OPTIMIZED_OUT, Overview, Task

_FRAMES_PER_CPU = 10
_LOG_LINES = 10


def dump_summary(name: str, dump: Overview, *, full: bool) -> Iterator[str]:
    yield f"Dump {name}, of Linux {dump.release}"
    if dump.crashed:
        yield f"\n  Crashed: {dump.crashed.heading}"
        yield from _frames(dump.crashed, None, full=full)
    else:
        yield "\n  The kernel had not panicked."
    idle = [] if full else [task for task in dump.other_cpus if task.pid == 0]
    for task in dump.other_cpus:
        if task not in idle:
            yield f"\n  Running: {task.heading}"
            yield from _frames(task, None if full else _FRAMES_PER_CPU, full=full)
    if idle:
        yield f"\n  In the idle task: CPU {', '.join(str(task.cpu) for task in idle)}"
    lines = dump.dmesg.splitlines()
    shown = lines if full else lines[-_LOG_LINES:]
    yield "\n  dmesg" + (f" (the last {len(shown)} of {len(lines)} lines; --full shows all)" if shown != lines else "")
    yield from (f"    {line}" for line in shown)


def _frames(task: Task, limit: int | None, *, full: bool) -> Iterator[str]:
    for number, frame in enumerate(task.frames[:limit]):
        yield f"    {task.describe_frame(number)}"
        yield from (f"         {text}" for text in frame.variables() if full or not text.endswith(OPTIMIZED_OUT))
    if limit and len(task.frames) > limit:
        yield f"    ({len(task.frames) - limit} more)"
