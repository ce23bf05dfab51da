"""`repair`, `validate` and `demo project`, as a user runs them."""

from pathlib import Path

import pytest

from kfc import health
from kfc_schemas.errors import BadInput
from kfc_schemas.project import EnvironmentChoice, ProjectTarget
from kfcctl.app import app
from tests.cli.test_demo import install_wheel
from tests.project.jobs import diff_of
from tests.project.samples import SHELL, SHELL_FIX
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, call
from tests.support.trees import commit, git, write_tree

pytestmark = pytest.mark.timeout(600)


def test_a_model_repairs_uncommitted_work_in_its_second_round(tmp_path, monkeypatch):
    tree = tmp_path / "project"
    commit(tree, SHELL | {"calc.sh": "# nothing yet\n"})
    write_tree(tree, {"calc.sh": SHELL["calc.sh"], "notes": "mine\n"})
    monkeypatch.chdir(tree)
    submit = call("submit", subject="calc: add", explanation="It subtracted.")
    script = [
        call("bash", command="sed -i 's/[-*] /+ /' calc.sh"),
        submit,
        call("bash", command="grep FAIL $KFC_LOGS/validation.log; sed -i '/mul/s/+/*/' calc.sh"),
        submit,
    ]
    options = ["--failing-output", "-", "-o", tmp_path / "fix.patch", "--apply", "--no-memory"]
    with ModelServer(script) as server:
        result = Kfcctl(tmp_path / "home").ok("repair", *options, "--json", stdin=b"seen in CI", **server.env).json
    assert ([each["verdict"] for each in result["submissions"]], result["flags"]) == (["noisefix", "plausible"], [])
    assert "seen in CI" in server.requests[0]["messages"][1]["content"]
    assert "FAIL: mul" in server.requests[3]["messages"][-1]["content"]
    assert (tree / "calc.sh").read_text() == SHELL["calc.sh"].replace(*SHELL_FIX["calc.sh"])
    assert git(tree, "status", "--short").split() == ["M", "calc.sh", "??", "notes"]
    assert (tmp_path / "fix.patch").read_text() == result["patch"]


def test_validate_applies_a_patch_in_the_form_that_passed(tmp_path):
    tree = write_tree(tmp_path / "project", SHELL)
    patch = (b"```diff\n" + diff_of(tree, SHELL_FIX) + b"```\n").replace(b"\n", b"\r\n")
    shown = Kfcctl(tmp_path / "home").ok("validate", tree, "-", "--apply", stdin=patch).out
    assert "plausible: 1 of 1" in shown
    assert "removed the Markdown fence" in shown
    assert "$1 + $2" in (tree / "calc.sh").read_text()


def test_the_demo_runs_from_a_wheel_and_says_what_is_replayed(tmp_path):
    done = Kfcctl(tmp_path / "home", install_wheel(tmp_path)).ok("demo", "project", "--json")
    assert (done.json["verdict"], done.json["flags"], done.json["driver"]) == ("plausible", [], "replay")
    assert "Only the model's replies are replayed" in done.err


REFUSALS = {
    "repair p --no-baseline": "needs --test-id",
    "repair p --test-id a -o p/fix.patch": "inside the project",
    "repair p --test-id a -o link/fix.patch": "inside the project",
    "repair p --test-id a --results-dir p/new/results": "inside the project",
    "repair p --test-id=--help": "taken for an option",
    "repair p --test-id a --no-baseline": "needs --test-id and --failure-output",
    "repair p --test-id a --environment-backend oci": "needs --environment-image",
    "repair p --test-id a --environment-backend local --environment-image i": "does not go with",
    "repair p --test-id a --command-timeout inf": "finite",
    "repair p --test-id a --test-timeout inf": "finite",
    "repair p --test-id a --env TZ": "takes NAME=VALUE",
    "validate p x --env 1A=b": "takes NAME=VALUE",
    "validate p p/calc.sh --test-id a": "not a patch",
    "validate p x --test-id a --runs 3": "give one kind",
    "repair p --quick --thorough": "give one of them",
    "validate p x --test-id a --quick --thorough": "give one of them",
    "validate p x --config c": "needs --config and --repro",
}


@pytest.mark.parametrize(("command", "message"), REFUSALS.items())
def test_bad_input_is_refused_before_anything_is_written(command, message, monkeypatch):
    write_tree(Path("p"), SHELL)
    Path("link").symlink_to("p")
    monkeypatch.setenv("KFC_HOME", "home")
    before = set(Path().rglob("*"))
    with pytest.raises(BadInput, match=message):
        app(command.split(), standalone_mode=False)
    assert set(Path().rglob("*")) == before


def test_a_project_needs_none_of_the_kernels_tools():
    def needs(**target):
        return {need.name for need in health.local_requirements(ProjectTarget(**target))}

    assert {"flex", "qemu-system-x86_64"} <= {need.name for need in health.local_requirements()}
    assert needs() == {"nats-server", "setpriv", "prlimit", "git", "bwrap"}
    assert "bwrap" not in needs(environment=EnvironmentChoice(backend="current"))
