import json
import os
import subprocess

import pytest

from kfc_schemas.errors import BadInput
from kfc_validator.project.systems import discover, for_test
from tests.project.jobs import Job, diff_of
from tests.project.systems import BUG, FIX, INSTALLED, OTHERS
from tests.support.kfcctl import Kfcctl
from tests.support.trees import commit, write_tree

SAMPLES = INSTALLED | OTHERS


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", [*INSTALLED, *(pytest.param(name, marks=pytest.mark.toolchain) for name in OTHERS)])
async def test_a_fix_is_shown_to_work(name, tmp_path, lean_venv, monkeypatch):
    monkeypatch.setenv("PATH", f"{lean_venv}/bin:{os.environ['PATH']}")
    sample, project = SAMPLES[name], tmp_path / "project"
    commit(project, {".gitignore": "target\nobj\n"} | sample.files)
    if sample.online:
        subprocess.run(sample.online, cwd=project, check=True)

    job = await Job.start(tmp_path / "home", project, sample.test_id)
    assert job.baseline.verdict is None, job.baseline.reason
    done = await job.validate({next(iter(sample.files)): (BUG, FIX)})

    assert (done.verdict, done.flags) == ("plausible", ()), done.reason
    assert job.baseline.evidence.targets == {sample.test_id: "failed"}
    assert job.baseline.evidence.other_failures >= 1
    assert done.evidence.tests_passed == 2


def test_validate_shows_the_same_as_json(tmp_path):
    project = write_tree(tmp_path / "project", SAMPLES["make"].files)
    patch = diff_of(project, {"add.c": (BUG, FIX)})
    shown = Kfcctl(tmp_path / "home").ok("validate", project, "-", "--test-id", "add", "--json", stdin=patch).json
    assert (shown["verdict"], shown["flags"], shown["evidence"]["tests_passed"]) == ("plausible", [], 2)
    assert (shown["baseline"]["targets"], shown["baseline"]["other_failures"]) == ({"add": "failed"}, 1)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_is_recognised(name, tmp_path):
    assert discover(write_tree(tmp_path, SAMPLES[name].files)).system == name.partition("-")[0]


PACKAGE = json.dumps({"scripts": {"test": "jest"}})
LAYOUTS = {
    "swift": ({"Package.swift": ""}, "swiftpm"),
    "a Makefile that wraps Go": ({"go.mod": "", "Makefile": "test:\n"}, "go"),
    "a Makefile that wraps pytest": ({"setup.py": "", "tests/test_a.py": "", "Makefile": "test:\n"}, "pytest"),
    "C with a Python helper": ({"tests/test_a.py": "", "Makefile": "all:\ncheck: all\n"}, "make"),
    "Python with a CMake extension": ({"CMakeLists.txt": "", "pyproject.toml": "[tool.pytest.ini_options]"}, "pytest"),
    "loose Python": ({"test_a.py": "", "Makefile": "test := 1\nall:\n"}, "pytest"),
    "a declared manager": ({"package.json": '{"packageManager": "pnpm@9", "scripts": {"test": "x"}}'}, "pnpm"),
    "a byte order mark": ({"package.json": PACKAGE.encode("utf-8-sig")}, "npm"),
    "UTF-16": ({"package.json": PACKAGE.encode("utf-16")}, "npm"),
    "CRLF": ({"Makefile": "all:\r\ntest: all\r\n"}, "make"),
    "npm's stub": ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, None),
    "nothing": ({"README": ""}, None),
}


@pytest.mark.parametrize(("files", "system"), LAYOUTS.values(), ids=list(LAYOUTS))
def test_the_system_that_runs_the_tests_is_chosen(files, system, tmp_path):
    plan = discover(write_tree(tmp_path, files))
    assert (plan and plan.system) == system


def test_a_broken_manifest_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"package\.json is not valid JSON"):
        discover(write_tree(tmp_path, {"package.json": "{"}))


@pytest.mark.parametrize(
    ("system", "test_id", "expected"),
    [
        ("cmake", "a.b(1) <2>", r"-R ^a\.b\(1\)$"),
        ("meson", "calc:unit / add", "-- add"),
        ("meson", "unit+fast - calc:add", "-- add"),
        ("meson", "add - negative", "-- add - negative"),
        ("pytest", "test_a (tests.test_x.T.test_a)", "pytest.xml tests/test_x.py::T::test_a"),
        ("pytest", "test_x.py", "pytest.xml test_x.py"),
        ("cargo", "a::b", "-- --exact a::b"),
        ("cargo", "src/lib.rs - calc::add", "--doc -- calc::add"),
        ("go", "example.org/calc::TestA/x y+", r"-run ^TestA$/^x_y\+$ ./..."),
        ("go", "calc.TestA", "-run ^TestA$ ./..."),
        ("maven", "calc.CalcTest::add[1]", "-Dtest=calc.CalcTest#add"),
        ("maven", "calc.CalcTest.add", "-Dtest=calc.CalcTest#add"),
        ("pytest", "t.py::a[$(x) y]", "pytest.xml t.py::a[$(x) y]"),
    ],
)
def test_an_id_is_put_in_the_runners_syntax(system, test_id, expected, tmp_path):
    [step] = discover(write_tree(tmp_path, SAMPLES[system].files)).target_test
    assert " ".join(for_test(step, test_id).argv).endswith(expected)


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        ({"test": "jest"}, "npm run test -- --ci"),
        ({"test": "react-scripts test"}, "npm run test -- --ci"),
        ({"test": "eslint . && npm run unit", "unit": "jest"}, "npm run test -- -- --ci"),
        ({"test": "npm run unit -- -i", "unit": "jest"}, "npm run test -- --ci"),
        ({"test": "npm run unit && eslint .", "unit": "jest -t 'a;b'"}, "; jest -t 'a;b' \"$@\" sh --ci"),
        ({"test": "run-s test:*", "test:a": "tsc", "test:b": "mocha"}, '; tsc && mocha "$@" sh --reporter tap'),
        ({"test": "npm run test"}, "npm run test"),
    ],
)
def test_report_options_reach_a_runner_behind_other_scripts(scripts, expected, tmp_path):
    [step] = discover(write_tree(tmp_path, {"package.json": json.dumps({"scripts": scripts})})).regression_test
    assert expected in " ".join(step.argv)


def test_inspect_shows_the_commands(tmp_path):
    project, kfcctl = write_tree(tmp_path / "project", INSTALLED["cmake"].files), Kfcctl(tmp_path / "home")
    shown = kfcctl.ok("inspect", project, "--test-id", "c++.add").out
    assert "cmake (discovered)" in shown and r"-R '^c\+\+\.add$'" in shown
    refused = kfcctl("inspect", write_tree(tmp_path / "empty", {}))
    assert refused.status == 2 and ".kfc.json" in refused.err


def test_doctor_names_the_program_that_a_project_lacks(tmp_path):
    contract = {"schema_version": 2, "build": [["make"]], "test": [["no-such-runner"]]}
    project = write_tree(tmp_path / "project", {".kfc.json": json.dumps(contract)})
    result = Kfcctl(tmp_path / "home")("doctor", project, "--json")
    checks = {check["name"]: check["ok"] for check in result.json["checks"]}
    assert (result.status, checks["make"], checks["no-such-runner"]) == (3, True, False)
    assert "qemu-img" not in checks
