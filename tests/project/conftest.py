import pytest

from kfc_validator.project import judging, steadiness
from tests.project.jobs import SYSTEM_PATH, Job, virtualenv
from tests.support.trees import write_tree


@pytest.fixture(scope="session")
def lean_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lean") / "venv"
    virtualenv(folder)
    return folder


@pytest.fixture
def on_lean_path(lean_venv, monkeypatch):
    monkeypatch.setenv("PATH", f"{lean_venv}/bin:{SYSTEM_PATH}")
    for name in ("PYTHONPATH", "VIRTUAL_ENV"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def no_luck(monkeypatch):
    """For tests that do the same in every run. `test_luck` and `test_systems` repeat theirs as a real job does."""
    monkeypatch.setattr(steadiness, "wants_more", lambda findings, hangs: False)
    monkeypatch.setattr(steadiness, "runs_needed", lambda before, targets: 1)
    monkeypatch.setattr(steadiness, "STEADY_RUNS", 1)
    monkeypatch.setattr(steadiness, "RUNS_AFTER_STEADY", 1)
    monkeypatch.setattr(judging, "RERUNS", 1)


@pytest.fixture
def job_on(tmp_path, on_lean_path):
    """Starts a job on a folder, or on a tree of the given files."""

    async def start(tree, *test_ids, **target):
        folder = write_tree(tmp_path / "project", tree) if isinstance(tree, dict) else tree
        return await Job.start(tmp_path / "home", folder, *test_ids, **target)

    return start


@pytest.fixture(scope="session")
def _shared_jobs():
    return {}


@pytest.fixture
def shared_job(_shared_jobs, tmp_path_factory, on_lean_path, no_luck):
    """The same, but tests that ask for the same job share its baseline."""

    async def start(files, *test_ids):
        key = repr((files, test_ids))
        if key not in _shared_jobs:
            folder = tmp_path_factory.mktemp("job")
            _shared_jobs[key] = await Job.start(folder / "home", write_tree(folder / "project", files), *test_ids)
        return _shared_jobs[key]

    return start
