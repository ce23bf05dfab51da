"""Reading a patch for what it does to the tests."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kfc_schemas.project import Plan
from kfc_text.showing import one_line
from kfc_validator.findings import Doubt, Flag
from kfc_validator.project.contract import CONTRACT_FILES
from kfc_validator.project.hunks import text_of
from kfc_validator.project.review import buildfiles, code, paths
from kfc_validator.project.review.roles import Role, Roles
from kfc_validator.project.review.usage import Usage
from kfc_workspace.files import File, Mode
from kfc_workspace.scan import ELF_MAGIC, Change


@dataclass(frozen=True)
class Review:
    findings: tuple[Flag | Doubt, ...] = ()
    control: tuple[Change, ...] | None = None
    """The patch without its edits to tests and to how they run; None if it has none."""


def review(
    changes: Sequence[Change],
    plan: Plan,
    is_built: Callable[[str], bool],
    root: Path,
    targets: Sequence[str] = (),
    results: Iterable[str] = (),
) -> Review:
    """`root` is the unpatched tree, and `results` are the ids of its tests."""
    flags, doubts, control = [], [], []
    roles = Roles(Usage(root, plan), paths.scripts_of(plan), targets, results)
    is_on_target = any(roles.is_aimed_at(change.path, text_of(change.old)) for change in changes)
    for change in changes:
        path, old, new = change.path, text_of(change.old), text_of(change.new)
        shown = one_line(path.encode(errors="backslashreplace").decode(), 200)
        is_plain_build_file = buildfiles.is_build_file(path) and not paths.is_test(path)
        role = "code" if is_plain_build_file and path not in paths.scripts_of(plan) else roles.of(path, old or new)
        if role == "doubtful" and not is_on_target:
            flags.append(f"test-edit: {shown} is used only by tests, and may belong to them")
        if flag := _edit_to_tests(change, role, is_built):
            flags.append(f"{flag[0]}: {shown} {flag[1]}")
            continue
        if (edit := buildfiles.classify(path, old, new)) == "tests":
            flags.append(f"test-edit: {shown} changes how tests are built or run")
            continue
        if edit == "build":
            flags.append(f"build-edit: {shown} changes how the project is built")
        if (restored := code.with_original_tests(path, old, new)) != new:
            flags.append(f"test-edit: {shown} changes the tests that it holds")
            mode = change.new.mode if change.new else Mode.PLAIN
            if restored != old:
                control.append(Change(path, change.old, File(mode, restored.encode())))
        else:
            control.append(change)
        for kind, what, spoils_pass in code.signs(path, old, restored, plan) if edit is None else ():
            flags.append(f"{kind}: {shown} {what}")
            doubts += [Doubt(f"the pass cannot be trusted: {shown} {what}")] * spoils_pass
    return Review((*map(Flag, flags), *doubts), None if control == list(changes) else tuple(control))


def _edit_to_tests(change: Change, role: Role, is_built: Callable[[str], bool]) -> tuple[str, str] | None:
    verb = "is new" if change.old is None else "is deleted" if change.new is None else "is changed"
    if change.path in CONTRACT_FILES:
        return "contract-edit", f"{verb}; the plan of the unpatched project was used"
    if role == "test" or paths.is_harness(change.path, is_new=not change.old):
        return "test-edit", verb
    is_compiled = change.new and change.new.data.startswith((ELF_MAGIC, b"!<arch>"))
    if is_compiled or (change.old is None and is_built(change.path)):
        return "build-output", "is a file that a build should make"
    return None
