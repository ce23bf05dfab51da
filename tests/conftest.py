import os

import pytest
from hypothesis import settings

# The same examples on every run, and no deadline on a busy machine. --hypothesis-profile=default explores new ones.
settings.load_profile("ci")


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path_factory):
    """A developer's model, server and settings must not reach a test."""
    for name in list(os.environ):
        if name.startswith(("KFC_", "OPENAI_", "OTEL_")) and not name.startswith(("KFC_TEST_", "KFC_LIVE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "no-config"))
    monkeypatch.setenv("KFC_ACCEL", "tcg")
    # The default model would be downloaded.
    monkeypatch.setenv("KFC_EMBEDDING_MODEL", "none")
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture
def settings_file(_own_settings, monkeypatch, tmp_path_factory):
    """The user's, which is yet to be written."""
    folder = tmp_path_factory.mktemp("config")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder))
    (folder / "kfc").mkdir()
    return folder / "kfc/settings.env"


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must agree on ids, and gzip data holds the time."""
    return argname if isinstance(val, bytes) else None
