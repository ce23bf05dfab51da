from pathlib import Path

import pytest

from kfc_runtime.home import Home
from kfc_runtime.settings import Settings
from kfc_runtime.settings_file import assignments, in_force, unread_settings
from kfc_schemas.errors import BadInput
from tests.support.trees import write_tree


class Example(Settings):
    colour: str = "default"
    count: int = 1


def test_flag_then_environment_then_file_then_default(monkeypatch, settings_file):
    assert Example.load(colour=None).colour == "default"
    settings_file.write_text("KFC_COLOUR=file\nSOMEONE_ELSES=1\n")
    assert Example.load().colour == "file"
    monkeypatch.setenv("KFC_COLOUR", "environment")
    assert Example.load().colour == "environment"
    assert Example.load(colour="flag").colour == "flag"


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfKFC_COLOUR=red\r\n",
        b"export KFC_COLOUR='red'",
        b"# caf\xe9\nKFC_COLOUR = red \n",
        "KFC_COLOUR=red\r\n".encode("utf-16"),
    ],
)
def test_env_files_as_people_save_them(saved, settings_file):
    settings_file.write_bytes(saved)
    assert Example.load().colour == "red"


def test_the_current_folder_has_no_say_unless_the_user_names_its_file(monkeypatch):
    write_tree(Path.cwd(), dict.fromkeys([".env", "kfc/settings.env"], "KFC_COLOUR=tree\nOTEL_X=tree\n"))
    monkeypatch.setenv("HOME", str(Path.cwd() / "nobody"))
    monkeypatch.setenv("XDG_CONFIG_HOME", ".")
    assert (Example.load().colour, "OTEL_X" in dict(assignments())) == ("default", False)
    assert "nobody/.config/kfc/settings.env" in unread_settings()
    for name, problem in ((".env", "absolute path"), (Path.cwd() / "absent", "not a file")):
        monkeypatch.setenv("KFC_ENV_FILE", str(name))
        with pytest.raises(BadInput, match=problem):
            Example.load()
    monkeypatch.setenv("KFC_ENV_FILE", str(Path.cwd() / ".env"))
    assert (Example.load().colour, unread_settings()) == ("tree", None)


def test_a_bad_value_names_its_setting(monkeypatch):
    monkeypatch.setenv("KFC_COUNT", "many")
    with pytest.raises(BadInput, match="KFC_COUNT"):
        Example.load()


def test_home_defaults_to_the_xdg_folders(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "s"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "c"))
    assert Home.from_settings() == Home(tmp_path / "s/kfc", tmp_path / "c/kfc")
    monkeypatch.setenv("KFC_HOME", str(tmp_path))
    assert Home.from_settings() == Home(tmp_path, tmp_path / "cache")
    monkeypatch.setenv("KFC_CACHE", str(tmp_path / "big"))
    assert Home.from_settings() == Home(tmp_path, tmp_path / "big")


@pytest.mark.parametrize(
    ("before", "after", "closed"),
    [(None, 0o700, []), (0o2775, 0o700, []), (0o1777, 0o1777, ["home/service-logs", "cache/git-layers"])],
    ids=["new", "left open", "everyone's"],
)
def test_other_users_cannot_enter_the_home_or_the_cache(monkeypatch, tmp_path, before, after, closed):
    folders = [tmp_path / "home", tmp_path / "cache"]
    for folder in folders:
        monkeypatch.setenv(f"KFC_{folder.name.upper()}", str(folder))
        if before:
            folder.mkdir()
            folder.chmod(before)
    Home.from_settings()
    assert [folder.stat().st_mode & 0o7777 for folder in folders] == [after, after]
    assert all((tmp_path / name).stat().st_mode & 0o777 == 0o700 for name in closed)


def test_settings_in_force_are_a_snapshot_with_overrides(monkeypatch, settings_file):
    settings_file.write_text("KFC_COLOUR=file\nKFC_COUNT=2\n")
    taken, cleared = assignments({"kfc_count": 3}), assignments({"KFC_COLOUR": ""})
    monkeypatch.setenv("kfc_colour", "later")
    with in_force(taken):
        assert (Example.load().colour, Example.load().count) == ("file", 3)
    with in_force(cleared):
        assert Example.load().colour == "default"
    assert Example.load().colour == "later"
