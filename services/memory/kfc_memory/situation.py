"""Naming the kind of failure that a job faces, and where it points."""

import re
from posixpath import dirname

from kfc_schemas.job import Job
from kfc_schemas.lessons import Situation
from kfc_text.showing import one_line

_SUSPECTS = 5
_KEYWORDS = 24
_PLACE = re.compile(r"(?: (?:Read|Write|read|write))? (?:in|at) \S+(?: / \S+)?$")
_ERROR = re.compile(
    r"\b(?:[A-Z]\w*(?:Error|Exception)|(?:Address|Thread|Leak|Memory)Sanitizer: [\w-]+|Segmentation fault|panicked)\b"
)


def situation_of(job: Job) -> Situation:
    title = one_line(job.title or "", 160)
    detail = job.baseline.detail if job.baseline else ""
    if job.spec.target.kind == "kernel":
        return situation_of_crash(title, detail)
    tests = job.project.test_ids
    errors = _ERROR.findall(detail)
    return Situation(
        target="project",
        topic=errors[-1] if errors else "failing test",
        title=title or one_line(", ".join(tests), 160) or "failing tests",
        keywords=_kept([job.spec.source.origin, *(part for test in tests for part in (test.split("::")[0], test))]),
    )


def situation_of_crash(title: str, report: str) -> Situation:
    # Since Linux 6.3, KASAN says `slab-use-after-free` for what it called `use-after-free`.
    topic = _PLACE.sub("", title).replace("slab-use-after-free", "use-after-free") or "crash"
    return Situation(target="kernel", topic=topic, title=title or topic, keywords=_kept(_places(title, report)))


def blamed_function(title: str) -> str | None:
    place = _PLACE.search(title)
    return place[0].split()[-1] if place else None


def _places(title: str, report: str) -> list[str | None]:
    from kfc_crash.parser import parse

    places = [blamed_function(title)]
    for crash in parse(report)[:1]:
        places += [crash.guilty_file, dirname(crash.guilty_file or "")]
        places += [place for suspect in crash.suspects[:_SUSPECTS] for place in (suspect.function, suspect.file)]
    return places


def _kept(words: list[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one_line(word, 200) for word in words if word))[:_KEYWORDS]
