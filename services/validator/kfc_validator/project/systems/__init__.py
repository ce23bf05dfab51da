"""Finding out how a project is built and tested, from its files alone.

To run a `Step` of a plan: fill in the test id with `for_test`, then `{reports}`. Its reports are the files in that
folder, and those that it wrote under `report_files`.
"""

from collections.abc import Callable
from pathlib import Path

from kfc_schemas.project import Plan
from kfc_validator.project.systems import managed, native, node, scripting
from kfc_validator.project.systems.common import has
from kfc_validator.project.systems.selectors import for_test

__all__ = ["discover", "for_test"]

# Each is asked only if the project has one of its files, where it names any.
# A file that says how tests run outranks one that may only wrap it or serve the docs. Hence pytest's three places.
_SYSTEMS: tuple[tuple[Callable[[Path], Plan | None], list[str]], ...] = (
    (native.cargo, ["Cargo.toml"]),
    (native.go, ["go.mod"]),
    (scripting.configured_pytest, []),
    (native.cmake, ["CMakeLists.txt"]),
    (native.meson, ["meson.build"]),
    (managed.maven, ["pom.xml"]),
    (managed.gradle, ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"]),
    (native.swiftpm, ["Package.swift"]),
    (managed.dotnet, []),
    (native.bazel, ["MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel"]),
    (native.autotools, ["configure.ac", "configure.in"]),
    (scripting.composer, ["composer.json"]),
    (scripting.bundler, ["Gemfile"]),
    (node.package, []),
    (scripting.pytest, ["pyproject.toml", "setup.py", "setup.cfg", "conftest.py"]),
    (native.make, []),
    (native.ninja, []),
    (scripting.pytest, []),
    (scripting.unittest, []),
)


def discover(root: Path, system: str | None = None) -> Plan | None:
    """The plan of the first system that the project uses, or of the one named."""
    plans = (find(root) for find, files in _SYSTEMS if not files or has(root, *files))
    return next((plan for plan in plans if plan and system in (None, plan.system)), None)
