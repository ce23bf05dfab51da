"""What a source folder adds to a report: its frames' files, and the functions to suspect."""

import asyncio
import contextlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from kfc_crash.causes import Causes, with_commits
from kfc_crash.definitions import Tree
from kfc_crash.handlers import Key
from kfc_crash.report import Report, Stack, Suspect
from kfc_schemas.errors import BadInput
from kfc_workspace.recency import recent_commits
from kfc_workspace.repository import Repository


class SourceFolder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._tree = Tree(root)
        self._causes = Causes(root)
        # A log may repeat one crash thousands of times.
        self._known: dict[tuple[str, tuple[Stack, ...]], tuple[Suspect, ...]] = {}

    def resolve(self, reports: list[Report]) -> list[Report]:
        reports = self._tree.resolve(reports)
        new = {_key(each): each for each in reports if _key(each) not in self._known and not each.not_a_bug}
        ranked = {key: self._causes.of(report) for key, report in new.items()}
        wanted = list(dict.fromkeys((each.file or "", each.function) for found in ranked.values() for each in found))
        # The caller may have an event loop of its own.
        with ThreadPoolExecutor(1) as pool:
            commits = pool.submit(lambda: asyncio.run(self._commits(wanted))).result() if wanted else {}
        self._known |= {key: with_commits(found, commits) for key, found in ranked.items()}
        return [replace(each, suspect_functions=self._known.get(_key(each), ())) for each in reports]

    async def _commits(self, functions: list[Key]) -> dict[Key, str]:
        with contextlib.suppress(BadInput), tempfile.TemporaryDirectory() as scratch:
            repository = await Repository.around(self._root)
            head = repository and await repository.resolve("HEAD")
            if repository and head and (history := await repository.history(head)):
                return await recent_commits(history, functions, Path(scratch))
        return {}


def _key(report: Report) -> tuple[str, tuple[Stack, ...]]:
    return report.title, tuple(replace(stack, heading="") for stack in report.stacks)
