"""npm, pnpm and Yarn."""

import fnmatch
import re
import shlex
from pathlib import Path

from kfc_schemas.project import Plan
from kfc_validator.project.systems.common import has, manifest, plan, step

_LOCK_FILES = {"pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock"}
# Node's own runner needs no option: its output names each test.
_REPORT_OPTIONS = {
    "jest": "--ci --json --outputFile={reports}/jest.json",
    "vitest": "--run --reporter=default --reporter=junit --outputFile.junit={reports}/vitest.xml",
    "mocha": "--reporter tap",
    "ava": "--tap",
}
_JEST_WRAPPERS = ("react-scripts", "craco", "react-app-rewired")
_RUN = re.compile(r"(?P<manager>npm|yarn|pnpm)(?: +(?:run|run-script|-s|--silent))* +(?P<name>\w\S*)(?P<rest>.*)")
_COMMAND = re.compile(r"""((?:"[^"]*"|'[^']*'|(?!&&|\|\|)[^;])*)(?:&&|\|\||;|$)""")
_MAX_DEPTH = 5
_OFFLINE = {"npm_config_offline": "true", "npm_config_update_notifier": "false", "COREPACK_ENABLE_NETWORK": "0"}


def package(root: Path) -> Plan | None:
    """The runners' name filters differ in what they match, so a test is picked from the whole suite's results."""
    content = manifest(root, "package.json")
    given = content.get("scripts")
    scripts = {name: text for name, text in given.items() if isinstance(text, str)} if isinstance(given, dict) else {}
    test = scripts.get("test")
    if not test or "no test specified" in test:
        return None
    declared = str(content.get("packageManager", "")).partition("@")[0]
    locked = next((name for name, lock in _LOCK_FILES.items() if has(root, lock)), "npm")
    manager = declared if declared in ("npm", *_LOCK_FILES) else locked
    return plan(
        manager,
        build=[step(f"{manager} run build", env=_OFFLINE)] if scripts.get("build") else [],
        suite=step(_test_command(scripts, manager), env=_OFFLINE | {"CI": "true"}),
        needs=["node", manager],
    )


def _test_command(scripts: dict[str, str], manager: str) -> str:
    """Added options reach only a script's last command, and each npm on the way there takes one `--`."""
    separators, last = ["--"] * (manager == "npm"), _commands(scripts["test"])[-1]
    for _ in range(_MAX_DEPTH):
        if not ((run := _RUN.search(last)) and scripts.get(run["name"])):
            break
        separators += ["--"] * (run["manager"] == "npm" and "--" not in last.split())
        last = _commands(scripts[run["name"]])[-1]
    if options := _options(last):
        return f"{manager} run test {' '.join(separators)} {options}"
    commands = _written_out(scripts, "test", _MAX_DEPTH)
    runners = [index for index, command in enumerate(commands) if _options(command)]
    if not runners or any("--test" in command.split() for command in commands):
        return f"{manager} run test"
    # What follows the runner, such as a linter, is no test.
    chain = " && ".join(commands[: runners[-1] + 1])
    text = f'export PATH="$PWD/node_modules/.bin:$PATH"; {chain} "$@"'
    return f"sh -c {shlex.quote(text)} sh {_options(commands[runners[-1]])}"


def _commands(text: str) -> list[str]:
    return [command.strip() for command in _COMMAND.findall(text) if command.strip()] or [""]


def _options(command: str) -> str:
    words = re.split(r"[\s/]+", re.sub(r"\.[cm]?js\b", "", command))
    runners = ("jest" if word in _JEST_WRAPPERS and "test" in words else word for word in words)
    return next((_REPORT_OPTIONS[runner] for runner in runners if runner in _REPORT_OPTIONS), "")


def _written_out(scripts: dict[str, str], name: str, depth: int) -> list[str]:
    """A script's commands, with those of the scripts that it runs in their place."""
    found = []
    for command in _commands(";".join(scripts.get(each, "") for each in (f"pre{name}", name))):
        program, *words = command.split() or [""]
        if (run := _RUN.fullmatch(command)) and depth and scripts.get(run["name"]):
            *first, last = _written_out(scripts, run["name"], depth - 1)
            found += [*first, f"{last} {run['rest'].strip().removeprefix('-- ')}".strip()]
        elif program in ("run-s", "run-p", "npm-run-all") and depth:
            names = [each for word in words for each in fnmatch.filter(scripts, word.strip("'\""))]
            found += [inner for each in names for inner in _written_out(scripts, each, depth - 1)] or [command]
        else:
            found.append(command)
    return found
