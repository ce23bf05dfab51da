"""Finding out how a project is built and tested, from its files alone.

To run a `Step` of a plan: fill in the test id with `for_test`, then `{reports}`. Its reports are the files in that
folder, and those that it wrote under `report_files`.
"""

from pathlib import Path

from kfc_schemas.project import Plan
from kfc_validator.project.systems import managed, native, node, scripting
from kfc_validator.project.systems.selectors import for_test

__all__ = ["discover", "for_test"]

# A file that says how tests run outranks one that may only wrap it or serve the docs. Hence pytest's three places.
_SYSTEMS = (
    native.cargo,
    native.go,
    scripting.configured_pytest,
    native.cmake,
    native.meson,
    managed.maven,
    managed.gradle,
    native.swiftpm,
    managed.dotnet,
    native.bazel,
    native.autotools,
    scripting.composer,
    scripting.bundler,
    node.package,
    scripting.packaged_pytest,
    native.make,
    native.ninja,
    scripting.bare_pytest,
    scripting.unittest,
)


def discover(root: Path, system: str | None = None) -> Plan | None:
    """The plan of the first system that the project uses, or of the one named."""
    plans = (find(root) for find in _SYSTEMS)
    return next((plan for plan in plans if plan and system in (None, plan.system)), None)
