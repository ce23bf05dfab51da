"""Python, Ruby and PHP."""

import re
import shlex
from pathlib import Path

from kfc_schemas.project import Plan, Step
from kfc_validator.project.systems.common import has, manifest, plan, step, text_of

PYTHON_SYSTEMS = ("pytest", "unittest")

_PYTEST_SECTIONS = {"pyproject.toml": "[tool.pytest", "setup.cfg": "[tool:pytest]", "tox.ini": "[pytest]"}
_PYTHON_TESTS = tuple(
    f"{folder}{name}"
    for folder in ("", "*/", "test*/**/", "*/test*/**/", "src/**/")
    for name in ("test_*.py", "*_test.py")
)
_UNITTESTS = (*_PYTHON_TESTS, "test*.py", "*/test*.py", "*/*/test*.py")
_NEEDS_PYTEST = re.compile(r"(?m)^(?:(?:import|from) pytest\b|(?:async )?def test_|class Test\w*:)")


def configured_pytest(root: Path) -> Plan | None:
    configured = any(section in text_of(root, name) for name, section in _PYTEST_SECTIONS.items())
    return _pytest(root) if configured or has(root, "pytest.ini", ".pytest.ini", "pytest.toml") else None


def pytest(root: Path) -> Plan | None:
    return _pytest(root) if has(root, *_PYTHON_TESTS) else None


def _pytest(root: Path) -> Plan:
    # --maxfail=0 undoes a project's -x. Only xunit1 names each test's file, and only -r a failed subtest.
    command = "python3 -m pytest --maxfail=0 -rfE -o junit_family=xunit1 --junitxml={reports}/pytest.xml"
    return plan(
        "pytest",
        build=_extensions(root),
        target=step(f"{command} {{test_id}}", selector="path"),
        suite=step(f"{command} --continue-on-collection-errors"),
    )


def unittest(root: Path) -> Plan | None:
    """Only for tests that need nothing of pytest, since unittest would pass over the rest in silence."""
    files = {path for pattern in _UNITTESTS for path in root.glob(pattern) if path.is_file()}
    texts = {path: text_of(path.parent, path.name) for path in files if not _is_installed(path.relative_to(root))}
    cases = [path for path, text in texts.items() if re.search(r"(?m)^class \w+\(.*Test\w*.*\):", text)]
    if not cases or any(map(_NEEDS_PYTEST.search, texts.values())):
        return None
    pattern = "test*.py" if all(path.name.startswith("test") for path in cases) else "*test*.py"
    if "django" in text_of(root, "manage.py"):
        commands = [f"python3 manage.py test --noinput -v 2 -p {pattern}"]
    else:
        tops = sorted({f"./{_top_of(path, root)}".removesuffix("/.") for path in cases})
        commands = [f"python3 -m unittest discover -v -s {shlex.quote(top)} -p {pattern}" for top in tops]
    return Plan(
        system="unittest",
        build=_extensions(root),
        target_test=tuple(step(f"{command} -k {{test_id}}", selector="unittest") for command in commands),
        regression_test=tuple(map(step, commands)),
        executables=("python3",),
    )


def _is_installed(path: Path) -> bool:
    return any(part.startswith(".") or part in ("site-packages", "node_modules") for part in path.parts)


def _top_of(file: Path, root: Path) -> Path:
    """Discovery enters only packages, so it has to start at the folder that holds the file's outermost one."""
    folder = file.parent
    while folder != root and has(folder, "__init__.py"):
        folder = folder.parent
    return folder.relative_to(root)


def _extensions(root: Path) -> tuple[Step, ...]:
    declares = re.search(r"ext[_-]modules|rust_extensions", text_of(root, "setup.py") + text_of(root, "pyproject.toml"))
    setup = "setup.py" if has(root, "setup.py") else "-c 'import setuptools; setuptools.setup()'"
    return (step(f"python3 {setup} build_ext --inplace --force"),) if declares else ()


def bundler(root: Path) -> Plan | None:
    if has(root, ".rspec", "spec/**/*_spec.rb"):
        rspec = "bundle exec rspec --format progress --format json --out {reports}/rspec.json"
        return plan("bundler", target=step(f"{rspec} {{test_id}}", selector="rspec"), suite=step(rspec))
    if has(root, "test/**/*.rb"):
        return plan("bundler", suite=step("bundle exec rake test", env={"TESTOPTS": "-v"}))
    return None


def composer(root: Path) -> Plan | None:
    configured = has(root, "phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")
    if not configured and "phpunit" not in str(manifest(root, "composer.json")):
        return None
    folder = "" if configured else "tests"
    phpunit = f"composer exec --no-interaction -- phpunit --log-junit {{reports}}/phpunit.xml {folder}"
    env = {"COMPOSER_DISABLE_NETWORK": "1", "COMPOSER_ALLOW_SUPERUSER": "1"}
    return plan(
        "composer",
        target=step(f"{phpunit} --filter {{test_id}}", env=env, selector="phpunit"),
        suite=step(phpunit, env=env),
        needs=["php"],
    )
