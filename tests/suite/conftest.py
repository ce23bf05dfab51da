import asyncio
import shutil

import pytest

from kfc_bench import planted as suite
from kfc_bench.demo.lab import BUGGY_FILE
from kfc_bench.planted.tree import copy_with, planted_files
from tests.support import lab


@pytest.fixture(scope="session")
def excerpt(tmp_path_factory):
    """The files of the demo's tree that the suite edits, and one that it leaves alone."""
    folder = tmp_path_factory.mktemp("excerpt")
    edited = {edit.path for bug in suite.bugs() for which in ("plant", *bug.patches) for edit in bug.edits(which)}
    for path in {BUGGY_FILE, "fs/open.c", *edited}:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(lab.lab().tree / path, folder / path)
    return folder


@pytest.fixture(scope="session")
def tree(excerpt, tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite") / "linux"
    asyncio.run(copy_with(excerpt, planted_files(excerpt), folder))
    return folder
