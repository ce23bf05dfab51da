"""Reading a bug's recipe. Where in its file the fault lies is never read, and its kind is no part of a recipe."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, TypeVar

import msgspec

from kfc.inputs import read_file
from kfc_crash.decoding import decode
from kfc_schemas.errors import BadInput

T = TypeVar("T")

_Commit = Annotated[str, msgspec.Meta(pattern="^[0-9a-fA-F]{7,40}$")]


class _Compile(msgspec.Struct):
    build: str | None = None
    test: str | None = None
    build_flags: list[str] | None = None
    test_flags: list[str] | None = None
    env: list[str] | None = None


class _Project(msgspec.Struct):
    main_repo: str
    env: list[str] | None = None
    c_compile: _Compile | None = None


class _Files(msgspec.Struct):
    src: Annotated[list[str], msgspec.Meta(min_length=1)]
    test: list[str] | None = None


class _Tests(msgspec.Struct):
    name: list[str] | str | None = None


class _Bug(msgspec.Struct):
    commit_before: _Commit
    commit_after: _Commit
    files: _Files
    unittest: _Tests | None = None
    c_compile: _Compile | None = None


class _Type(msgspec.Struct):
    id: str | None = None
    name: str | None = None


class _Label(msgspec.Struct):
    """Enough to find a bug, so that a flaw in another entry does not matter."""

    commit_after: str | None = None
    type: _Type | None = None


@dataclass(frozen=True)
class Recipe:
    folder: Path
    url: str
    commit_before: str
    commit_after: str
    source_file: str
    test_files: list[str]
    test_names: list[str]
    env: list[str]
    build_flags: list[str]
    test_flags: list[str]
    build_template: Path
    test_template: Path | None
    """None stands for the shared one, which runs CTest."""

    @property
    def alias(self) -> str:
        return _alias(self.folder)


@dataclass(frozen=True)
class Entry:
    """A line of a bug list."""

    id: str
    project: str
    commit: str | None
    kind: str | None


def entries(root: Path) -> list[Entry]:
    """A bug that is in both sets counts once."""
    found = {}
    for folder in _projects(root):
        for number, label in enumerate(_load(folder / "bugs_list_new.json", list[_Label]), 1):
            name = f"{_alias(folder)}@{(label.commit_after or f'entry-{number}')[:12]}"
            kind = (label.type.name or label.type.id) if label.type else None
            found[name] = Entry(name, folder.name, label.commit_after, kind)
    return list(found.values())


def find(root: Path, alias: str, bug_id: str) -> Recipe:
    folders = _folders(root, alias)
    wanted = bug_id.strip().rpartition("@")[2].lower()
    entries = [(folder, raw) for folder in folders for raw in _load(folder / "bugs_list_new.json", list[msgspec.Raw])]
    labels = [_parse(raw, _Label, folder / "bugs_list_new.json") for folder, raw in entries]
    found = {label.commit_after: entry for entry, label in zip(entries, labels, strict=True) if _is(label, wanted)}
    if not found:
        known = ", ".join(str(label.commit_after)[:10] for label in labels)
        raise BadInput(f"{folders[0].name} has no bug {bug_id}; its bugs are: {known}")
    if len(found) > 1:
        choices = ", ".join(str(commit)[:10] for commit in found)
        raise BadInput(f"{len(found)} bugs of {folders[0].name} have the id {bug_id}; give one of: {choices}")
    [(folder, raw)] = found.values()
    return _merged(folder, _load(folder / "project.json", _Project), _parse(raw, _Bug, folder / "bugs_list_new.json"))


def _is(label: _Label, wanted: str) -> bool:
    """The category `B` is also a hexadecimal digit, so a commit takes seven."""
    if re.fullmatch("[0-9a-f]{7,40}", wanted):
        return (label.commit_after or "").lower().startswith(wanted)
    return bool(label.type and label.type.id and label.type.id.lower() == wanted)


def _alias(folder: Path) -> str:
    return folder.name.rpartition("___")[2].lower()


def _projects(root: Path) -> list[Path]:
    base = root / "defectsc_tpl" if (root / "defectsc_tpl").is_dir() else root
    projects = sorted(path.parent for path in base.glob("projects*/*/bugs_list_new.json"))
    if not projects:
        raise BadInput(f"{root} holds no Defects4C recipes; give a clone of Defects4C")
    return projects


def _folders(root: Path, alias: str) -> list[Path]:
    """A project may be in both sets."""
    projects = _projects(root)
    found = [folder for folder in projects if alias.strip().lower() in (folder.name.lower(), _alias(folder))]
    if not found:
        raise BadInput(f"Defects4C has no project {alias}; it has: {', '.join(sorted(set(map(_alias, projects))))}")
    return found


def _merged(folder: Path, project: _Project, bug: _Bug) -> Recipe:
    shared, own = project.c_compile or _Compile(), bug.c_compile or _Compile()
    source_file = PurePosixPath(bug.files.src[0])
    if source_file.is_absolute() or ".." in source_file.parts:
        raise BadInput(f"the recipe in {folder} names a source file outside its project")
    build, test = own.build or shared.build or "", own.test or shared.test or ""
    names = (bug.unittest and bug.unittest.name) or []
    return Recipe(
        folder=folder,
        url=project.main_repo,
        commit_before=bug.commit_before,
        commit_after=bug.commit_after,
        source_file=str(source_file),
        test_files=bug.files.test or [],
        test_names=[names] if isinstance(names, str) else names,
        env=[*(project.env or ()), *(own.env or ())],
        build_flags=[*(shared.build_flags or ()), *(own.build_flags or ())],
        test_flags=[*(shared.test_flags or ()), *(own.test_flags or ())],
        build_template=folder / build if ".jinja" in build else folder.parent / "common_build_tpl.jinja",
        test_template=folder / test if ".jinja" in test else None,
    )


def read_text(path: Path) -> str:
    return decode(read_file(path, "recipe file"))


def _load(path: Path, kind: type[T]) -> T:
    return _parse(read_text(path), kind, path)


def _parse(data: str | msgspec.Raw, kind: type[T], path: Path) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise BadInput(f"{path} is not a valid recipe: {error}") from None
