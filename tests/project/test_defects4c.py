"""A recipe of our own, in the layout of Defects4C."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from kfc_bench.defects4c import recipes, scripts
from kfc_bench.defects4c.project import find_image, materialise
from kfc_schemas.errors import BadInput
from tests.project.systems import BUG, FIX, INSTALLED
from tests.support.codex import CodexServer, runs, says
from tests.support.docker import DockerEngine
from tests.support.kfcctl import Kfcctl
from tests.support.trees import commit, read_tree, write_tree

BUILD = '{% if not is_rebuild %}cmake {{ build_flags|join(" ") }} -G Ninja -B $1{% endif %}\nninja -C $1\n'
OWN_TEST = """\
if $1/check $(cat /src/projects/acme___calc/poc.txt) > $2; then word=success; else word=FAILED; fi
echo "$word\\n" > "${2/.log/}.status"
"""


@pytest.fixture
def benchmark(tmp_path, monkeypatch):
    """Its root, and the commit that fixes its bug and adds the test."""
    files = INSTALLED["cmake"].files | {
        "CMakeLists.txt": INSTALLED["cmake"].files["CMakeLists.txt"].replace("c++.", "")
    }
    clone = tmp_path / "defects4c/out_tmp_dirs/acme___calc/git_repo_dir"
    before = commit(clone, files | {"CMakeLists.txt": ""})
    after = commit(clone, files | {"add.c": files["add.c"].replace(BUG, FIX)}, "the secret answer")
    project = {
        "main_repo": "/nowhere",
        "env": ["FLAVOUR=plain"],
        "c_compile": {"build": "ninja", "build_flags": ["-DA=1"]},
    }
    bug = {
        "commit_before": before,
        "commit_after": after,
        "files": {"src": ["add.c"], "test": ["check.c"], "src0_location": {"line_number": 1}},
        "unittest": {"name": ["add"]},
        "c_compile": {"build": None, "build_flags": ["-DB=2"], "test_flags": ["add"]},
        "type": {"name": "Wrong Operator", "id": "A.3"},
    }
    twins = [bug | {"commit_after": digit * 40, "type": {"id": "B"}} for digit in "12"]
    own = {"c_compile": {"build": "build_tpl.jinja", "test": "test_tpl.jinja"}, "unittest": {"name": None}}
    recipe_files = {
        "projects_v1/common_build_tpl.jinja": BUILD,
        "projects_v1/acme___calc/project.json": json.dumps(project),
        "projects_v1/acme___calc/bugs_list_new.json": json.dumps([bug, *twins]).encode("utf-8-sig"),
        "projects/acme___calc/project.json": json.dumps(project),
        "projects/acme___calc/bugs_list_new.json": json.dumps(
            [bug | own | {"commit_after": commit(clone, {"NEWS": ""}), "type": {"id": "CVE-0000-1"}}]
        ),
        "projects/acme___calc/build_tpl.jinja": BUILD.replace("\n", "\r\n"),
        "projects/acme___calc/test_tpl.jinja": OWN_TEST,
        "projects/acme___calc/poc.txt": "2 3 5",
    }
    write_tree(tmp_path / "defects4c/defectsc_tpl", recipe_files)
    monkeypatch.setenv("KFC_HOME", str(tmp_path / "home"))
    # Where no engine listens, so that a developer's own Defects4C image is not found.
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    return tmp_path / "defects4c", after


async def test_the_project_has_the_bug_and_its_test_but_not_the_answer(benchmark):
    root, fix = benchmark
    bug = await materialise("calc", "a.3", root)
    files = read_tree(bug.folder)
    assert bug.test_ids == ("add",)
    assert BUG.encode() in files["add.c"] and b"add_test" in files["CMakeLists.txt"]
    assert b"cmake -DA=1 -DB=2 -G Ninja" in files[".kfc-recipe/build.sh"]
    assert not [name for name in files if name.startswith(".git")]
    added = b"".join(data for name, data in files.items() if name.startswith(".kfc")).decode()
    assert not [secret for secret in (fix[:7], "add.c", "Wrong Operator") if secret in f"{added} {bug.folder}"]
    (bug.folder / "add.c").write_bytes(b"")
    assert read_tree((await materialise("calc", "a.3", root)).folder) == files, "a damaged copy is made again"


def test_scripts_find_what_the_benchmarks_container_would_give_them(benchmark, tmp_path):
    root, fix = benchmark
    recipe = recipes.find(root, "calc", "a.3")
    templates = {
        "build.jinja": "{{apt_install_fn}}\nset -e\napt_install_fn no-such-dev\nmkdir -p $CCACHE_DIR\n"
        "if false; then wget https://example.org/x; fi # git clone",
        "test.jinja": "cd tests; cp /src/projects_v1/acme___calc/*.sh /src/projects_v1/acme___calc/*.json .\n"
        f'{{% if commit_after == "{fix}" %}}cat own.sh; echo {{{{commit_after}}}}{{% endif %}}',
        "own.sh": "chosen\n",
    }
    write_tree(recipe.folder, templates)
    own = {"build_template": recipe.folder / "build.jinja", "test_template": recipe.folder / "test.jinja"}
    files = scripts.files(replace(recipe, env=["CCACHE_DIR=/out/ccache/"], **own))
    project = write_tree(tmp_path / "project", files | {"tests/keep": ""})

    def run(script):
        argv = ["bash", ".kfc-recipe/run.sh", "bash", f".kfc-recipe/{script}"]
        return subprocess.run(argv, cwd=project, check=True, capture_output=True, text=True).stdout

    run("build.sh")
    assert (project / ".kfc-out/ccache").is_dir()
    assert run("test.sh") == "chosen\nfixed-commit\n"
    assert not list(project.glob("tests/*.json"))
    assert scripts.downloads(files) == ["wget"]


@pytest.mark.parametrize(
    ("alias", "bug_id", "message"),
    [
        ("calc", "B", "2 bugs of acme___calc have the id B; give one of: 1111111111, 2222222222"),
        ("calc", "Z", "has no bug Z"),
        ("other", "B", "no project other; it has: calc"),
    ],
)
def test_a_bug_that_cannot_be_told_is_refused(benchmark, alias, bug_id, message):
    with pytest.raises(BadInput, match=message):
        recipes.find(benchmark[0], alias, bug_id)


@pytest.mark.timeout(600)
def test_codex_repairs_a_bug_with_the_projects_toolchain_and_logs(benchmark, tmp_path):
    root, fix = benchmark
    look = f"cat $KFC_LOGS/failure.log; cmake --version; ls {root}; git log"
    script = [runs(look), runs("sed -i 's/a - b/a + b/' add.c"), says("Add")]
    options = ("--defects4c", "calc", "--bug-id", fix[:8], "--defects4c-root", root, "--driver", "codex", "--no-memory")
    with CodexServer(script) as server:
        result = Kfcctl(tmp_path / "home", **server.env).ok("repair", *options, "--results-dir", "out", "--json")
    assert (result.json["verdict"], result.json["flags"]) == ("plausible", [])
    assert result.json["evidence"]["tests_passed"] == 2
    assert result.json["usage"]["input_tokens"] == 400, "three replies, and the challenger's"
    seen = server.requests[1]["input"][-1]["output"]
    assert "***Failed" in seen and "cmake version" in seen
    assert not [
        secret for secret in ("defectsc_tpl", "secret answer", fix[:7]) if secret in json.dumps(server.requests)
    ]
    assert "command_execution" in Path("out/attempts/1/codex.jsonl").read_text()


@pytest.mark.timeout(600)
def test_a_recipes_own_script_is_judged_by_its_status_file(benchmark, tmp_path):
    kfcctl = Kfcctl(tmp_path / "home", KFC_DEFECTS4C_ROOT=benchmark[0])
    found = kfcctl.ok("inspect", "--defects4c", "calc", "--bug-id", "CVE-0000-1", "--json").json
    line = INSTALLED["cmake"].files["add.c"]
    patch = f"--- a/add.c\n+++ b/add.c\n@@ -1 +1 @@\n-{line}+{line.replace(BUG, FIX)}"
    result = kfcctl.ok(
        "validate", found["project"], "-", "--test-id", *found["test_ids"], "--json", stdin=patch.encode()
    )
    assert result.json["baseline"]["targets"] == {"recipe": "failed"}
    assert result.json["verdict"] == "plausible"


@pytest.mark.docker
@pytest.mark.timeout(600)
async def test_the_container_gives_only_its_image(monkeypatch):
    with DockerEngine() as engine:
        monkeypatch.setenv("DOCKER_HOST", engine.url)
        engine("create", "--name", "my_defects4c_calc", image := engine.import_busybox(), "true")
        assert await find_image("calc") == engine("image", "inspect", "--format", "{{.Id}}", image).strip()
        assert await find_image("other") is None
