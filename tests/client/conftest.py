from pathlib import Path

import pytest

from tests.project.jobs import diff_of
from tests.project.samples import SHELL, SHELL_FIX
from tests.support.trees import write_tree


@pytest.fixture
def project(tmp_path, monkeypatch, _own_settings):
    """`project` and `fix.patch`, in the current folder."""
    monkeypatch.setenv("KFC_HOME", str(tmp_path / "home"))
    tree = write_tree(Path("project").absolute(), SHELL)
    Path("fix.patch").write_bytes(diff_of(tree, SHELL_FIX))
    return tree
