"""The user's toolchains and packages are there, and their secrets and live files are not."""

from pathlib import Path

import pytest

from kfc_agent.brief import write_brief
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.project import EnvironmentChoice
from tests.project.jobs import SYSTEM_PATH, virtualenv
from tests.project.samples import ADD, CMAKE, PYTHON, SHELL, SHELL_FIX
from tests.support.trees import commit, read_tree, write_tree

pytestmark = pytest.mark.usefixtures("no_luck")

CURRENT = EnvironmentChoice(backend="current")
PACKAGED = {"lib/calc.py": PYTHON["calc.py"], "tests/test_calc.py": PYTHON["tests/test_calc.py"]}
PACKAGED_FIX = {"lib/calc.py": ("a - b", "a + b")}


@pytest.mark.parametrize("backend", ["local", "current"])
async def test_an_editable_install_in_the_projects_own_virtualenv_imports_the_snapshot(
    job_on, tmp_path, monkeypatch, backend
):
    tree = tmp_path / "project"
    commit(tree, PACKAGED | {".gitignore": ".venv\n"})
    (virtualenv(tree / ".venv") / "calc.pth").write_text(f"{tree}/lib\n")
    monkeypatch.setenv("PATH", SYSTEM_PATH)
    job = await job_on(tree, ADD, environment=EnvironmentChoice(backend=backend))
    assert (await job.validate(PACKAGED_FIX)).verdict == "plausible"
    (tree / "lib/calc.py").write_text(PYTHON["calc.py"].replace("a - b", "a + b"))
    assert (await job.validate({"README": "idle\n"})).verdict == "nonefix"
    assert (await job.bash("pytest -q -k add | tail -1")).output.startswith("1 failed")


async def test_pythonpath_leads_to_the_snapshot(job_on, tmp_path, monkeypatch):
    (tmp_path / "alias").symlink_to("project")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "alias/lib"))
    assert (await (await job_on(PACKAGED, ADD)).validate(PACKAGED_FIX)).verdict == "plausible"


def program(text):
    return f"#!/bin/sh\n{text}\n"


async def test_toolchains_in_the_home_folder_work_and_its_secrets_stay_out(job_on, tmp_path, monkeypatch):
    home = tmp_path / "user"
    secrets = [".ssh/id_rsa", ".netrc", ".cargo/credentials.toml", ".local/share/keyrings/k", "bin/.env", "notes.txt"]
    secrets += ["bin/api-token.txt", "conda/.condarc", ".nvm/versions/node/v1/etc/npmrc", ".cargo/config.toml"]
    programs = {
        ".pyenv/shims/one": program(f"exec {home}/.pyenv/versions/3/bin/one"),
        ".pyenv/versions/3/bin/one": program("echo one"),
        ".cargo/bin/two": program('cat "$RUSTUP_HOME/two"'),
        ".nvm/versions/node/v1/lib/node_modules/p/cli": program(f"cat {home}/.nvm/versions/node/v1/lib/three"),
        "conda/bin/four": program(f"cat {home}/conda/conda-meta/four"),
        ".local/share/pipx/p/bin/five": program("echo five"),
    }
    files = {".rustup/two": "two\n", ".nvm/versions/node/v1/lib/three": "three\n", "conda/conda-meta/four": "four\n"}
    links = {".nvm/versions/node/v1/bin/three": Path("../lib/node_modules/p/cli")}
    links[".local/bin/five"] = home / ".local/share/pipx/p/bin/five"
    write_tree(home, programs | files | links | dict.fromkeys(secrets, "token = hunter2\n"))
    for name in programs:
        (home / name).chmod(0o755)
    folders = (".pyenv/shims", ".cargo/bin", ".nvm/versions/node/v1/bin", "conda/bin", ".local/bin", "bin", "")
    monkeypatch.setenv("PATH", ":".join([*(str(home / folder) for folder in folders), SYSTEM_PATH]))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("DEPLOY_KEY", "hunter2")
    for name in ("RUSTUP_HOME", "CARGO_HOME"):
        monkeypatch.delenv(name, raising=False)
    job = await job_on(SHELL, "add")
    assert (await job.bash("one; two; three; four; five")).output.split() == ["one", "two", "three", "four", "five"]
    seen = await job.bash(f"env | grep hunter; grep -rs hunter {home}; tail -n +3 /proc/net/dev | cut -d: -f1")
    assert seen.output.split()[0] == "lo"
    assert "hunter" not in seen.output
    assert (await job.bash(f"touch {home}/conda/x")).error


@pytest.mark.parametrize("backend", ["local", "current"])
async def test_ignored_packages_are_there_and_stay_as_they_are(job_on, tmp_path, backend):
    tree = tmp_path / "project"
    ignored = {"node_modules/p/lib.sh": "\n", "node_modules/own": Path(".."), ".env": "hunter2", "old/out": ""}
    commit(tree, SHELL | {".gitignore": "node_modules\n.env\nold\n"})
    before = read_tree(write_tree(tree, ignored) / "node_modules")
    job = await job_on(tree, "add", environment=EnvironmentChoice(backend=backend))
    result = await job.bash("echo x > node_modules/p/cache; echo new > node_modules/own/f; cat f; ls -A")
    assert result.output.split()[0] == "new"
    assert {"node_modules", ".env", "old"} & set(result.output.split()) == {"node_modules"}
    assert [line for line in job.text(result.diff).splitlines() if line.startswith("+++")] == ["+++ b/f"]
    assert (read_tree(tree / "node_modules"), (tree / "f").exists()) == (before, False)


async def test_a_changed_environment_gives_no_verdict(job_on, tmp_path):
    tree = tmp_path / "project"
    commit(tree, SHELL | {".gitignore": "node_modules\n"})
    job = await job_on(write_tree(tree, {"node_modules/a/f": ""}), "add")
    write_tree(tree, {"node_modules/b/f": ""})
    with pytest.raises(InfrastructureError, match="differ from the baseline's"):
        await job.validate(SHELL_FIX)


async def test_unconfined_commands_get_no_keys_and_a_server_offers_none(job_on, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    job = await job_on(SHELL, "add", environment=CURRENT)
    result = await job.bash("env | grep -c hunter; rm calc.sh")
    assert (result.output, "deleted file" in job.text(result.diff)) == ("0\n", True)
    monkeypatch.setenv("KFC_NATS_URL", "nats://127.0.0.1:1")
    with pytest.raises(BadInput, match="KFC_ALLOW_UNCONFINED"):
        await job_on(SHELL, "add", environment=CURRENT)


async def test_long_output_reaches_the_model_as_a_file(job_on):
    job = await job_on(SHELL | {"tests/run.sh": "seq 100000\n" + SHELL["tests/run.sh"]}, "add")
    task = (await write_brief(job.log.job, job.blobs)).task
    assert len(task) < 9000
    assert "$KFC_LOGS/failure.log" in task
    assert (await job.bash("sed -n 54321p $KFC_LOGS/failure.log")).output == "54321\n"


async def test_build_output_and_credentials_stay_out_of_the_diff(job_on):
    job = await job_on(CMAKE, "add", reported=b"failed", run_baseline=False)
    result = await job.bash("cmake -B out >/dev/null && echo k > .env && echo // >> calc.c")
    assert [line for line in job.text(result.diff).splitlines() if line.startswith("+++")] == ["+++ b/calc.c"]
