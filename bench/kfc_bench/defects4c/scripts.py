"""A recipe as the files of a project's contract."""

import json
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from kfc_bench.defects4c.recipes import Recipe, read_text
from kfc_schemas.errors import BadInput

FOLDER = ".kfc-recipe"
WHOLE_SCRIPT = "recipe"
"""The id of the one test of a recipe that has its own test script."""

_BUILD = ".kfc-build"
_OUT_FOLDER = ".kfc-out"
_OUT = re.compile(r"(?<![\w./})-])/out(?![\w.-])")
_OF_THE_RECIPE = re.compile(r"bugs_list|^project\.json$|\.jinja$")
_DOWNLOAD = re.compile(
    r"\b(?:wget|git-sync-deps|git (?:clone|fetch|pull|submodule)|(?:apt|apt-get|pip3?)(?: -\S+)* install)\b"
    r"|\bcurl(?= .*://)"
)
_ROOT = 'kfc_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)\n'
_INSTALL = """
apt_install_fn() {
    dpkg -s "$1" >/dev/null 2>&1 || command -v "$1" >/dev/null || echo "$1 is not installed" >&2
}
"""
_RUN = f"""\
# Runs a command with the recipe's variables, and with Clang, as Defects4C does, where it is installed.
if command -v clang++ >/dev/null; then export CC=clang CXX=clang++; fi
{{exports}}
mkdir -p {_BUILD} {_OUT_FOLDER}
exec "$@"
"""
_JUDGE = f"""\
# The recipe's script gives its outcome in a file, whatever its exit status.
logs=$(mktemp -d)
bash {FOLDER}/test.sh {_BUILD} "$logs/test.log"
cat "$logs/test.msg" 2>/dev/null || cat "$logs/test.log" 2>/dev/null
failure='<failure/>'
if grep -qs '^success' "$logs/test.status"; then failure=; fi
echo "<testsuite><testcase name='{WHOLE_SCRIPT}'>$failure</testcase></testsuite>" > "$1/recipe.xml"
rm -rf "$logs"
[ -z "$failure" ]
"""


def test_ids(recipe: Recipe) -> tuple[str, ...]:
    return (WHOLE_SCRIPT,) if recipe.test_template else tuple(dict.fromkeys(recipe.test_names or recipe.test_flags))


def files(recipe: Recipe) -> dict[str, bytes]:
    """By their paths in the project."""
    scripts = {
        "run.sh": _script(recipe, _RUN.format(exports="\n".join(f"export {item}" for item in recipe.env))),
        "build.sh": _render(recipe, recipe.build_template, is_rebuild=False),
        "rebuild.sh": _render(recipe, recipe.build_template, is_rebuild=True),
    }
    if recipe.test_template:
        scripts |= {"test.sh": _render(recipe, recipe.test_template, is_rebuild=False), "judge.sh": _JUDGE}
    inputs = _named_inputs(recipe, "\n".join(scripts.values()))
    contents = inputs | {name: text.encode() for name, text in scripts.items()}
    contract = json.dumps(_contract(recipe), indent=2) + "\n"
    return {f"{FOLDER}/{name}": data for name, data in contents.items()} | {".kfc.json": contract.encode()}


def _contract(recipe: Recipe) -> dict[str, object]:
    run = ["bash", f"{FOLDER}/run.sh"]
    if recipe.test_template:
        suite = target = [*run, "bash", f"{FOLDER}/judge.sh", "{reports}"]
    else:
        # The shared script runs the bug's own tests alone, and so would see no regression.
        suite = [*run, "ctest", "--test-dir", _BUILD, "--output-on-failure"]
        target = [*suite, "-R", "{test_id}"]
    return {
        "schema_version": 2,
        "system": "defects4c",
        "setup": [[*run, "bash", f"{FOLDER}/build.sh", _BUILD, f"{_BUILD}/build.log"]],
        "build": [[*run, "bash", f"{FOLDER}/rebuild.sh", _BUILD, f"{_BUILD}/build.log"]],
        "target_test": [target],
        "regression_test": [suite],
    }


def downloads(files: Mapping[str, bytes]) -> list[str]:
    """The commands of a recipe's scripts that want the network."""
    scripts = (data for name, data in files.items() if name in (f"{FOLDER}/build.sh", f"{FOLDER}/test.sh"))
    found = (_DOWNLOAD.search(line.partition("#")[0]) for data in scripts for line in data.decode().splitlines())
    return list(dict.fromkeys(command[0] for command in found if command))


def _render(recipe: Recipe, template: Path, is_rebuild: bool) -> str:
    """The commits and the faulty file's name are withheld, since the model can read the scripts."""
    values = {
        "build_flags": recipe.build_flags,
        "test_flags": recipe.test_flags,
        "test_files": recipe.test_files,
        "env": recipe.env,
        "is_rebuild": is_rebuild,
        "cpu_count": "$(nproc)",
        "repo_dir": "${kfc_root}",
        "build_dir": _BUILD,
        "apt_install_fn": _INSTALL,
        "commit_after": recipe.commit_after,
        "commit_before": recipe.commit_before,
    }
    try:
        text = SandboxedEnvironment().from_string(read_text(template)).render(values)
    except jinja2.TemplateError as error:
        raise BadInput(f"the template {template} is not valid: {error}") from None
    return _script(recipe, text + "\n")


def _script(recipe: Recipe, text: str) -> str:
    """Defects4C's container has the recipes at /src and a writable /out. Here only the project can be written."""
    text = text.replace(f"/src/{recipe.folder.parent.name}/{recipe.folder.name}/", f"${{kfc_root}}/{FOLDER}/")
    return _ROOT + _withheld(recipe, _OUT.sub(f"${{kfc_root}}/{_OUT_FOLDER}", text))


def _withheld(recipe: Recipe, text: str) -> str:
    """A template may choose its commands by the commit, so that is replaced only once it has."""
    names = {recipe.commit_after.lower(): "fixed-commit", recipe.commit_before.lower(): "faulty-commit"}

    def name_for(digits: re.Match[str]) -> str:
        return next((name for commit, name in names.items() if commit.startswith(digits[0])), digits[0])

    return re.sub(r"[0-9a-f]{7,40}", name_for, text)


def _named_inputs(recipe: Recipe, scripts: str) -> dict[str, bytes]:
    """Proofs of concept and the like. Nothing else is copied, since the bug lists say where each fault is."""
    named = {name.rstrip("/") for name in re.findall(rf"{re.escape(FOLDER)}/([\w./+*?-]+)", scripts)}
    files = (path for path in recipe.folder.rglob("*") if path.is_file() and not _OF_THE_RECIPE.search(path.name))
    found = {_withheld(recipe, str(path.relative_to(recipe.folder))): path for path in files}
    return {
        name: path.read_bytes()
        for name, path in found.items()
        if any(fnmatchcase(name, pattern) or name.startswith(f"{pattern}/") for pattern in named)
    }
