"""The manual agrees with itself and with the code."""

import ast
import re
import tomllib
from pathlib import Path

import pytest
import typer

from kfcctl.app import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"][
    "packages"
]
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
OPTION = re.compile(r"(?<!\S)--?[a-z][\w-]*")
VARIABLE = re.compile(r"KFC_[A-Z0-9_]*[A-Z0-9]\b")

NAMES_IN_NATS = {"KFC_LOG", "KFC_BLOBS", "KFC_CHECKPOINTS", "KFC_INTAKE"}
GIVEN_TO_OTHER_PROGRAMS = {"KFC_LOGS", "KFC_HANDLER", "KFC_PASTED"}
OPTIONS_OF_COMPOSE = {"--scale", "--profile"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def files_in(*folders, pattern="*"):
    found = (file for folder in folders for file in (ROOT / folder).rglob(pattern))
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def prose_of(page):
    return FENCED.sub("", page.read_text())


def code_of(page):
    """Each code span, and each line of a block without its comment."""
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]
    lines = "\n".join(FENCED.findall(page.read_text())).replace("\\\n", "").splitlines()
    return spans, [line.partition(" # ")[0] for line in lines]


def resolves(link, folder, own=None):
    name, _, anchor = link.partition("#")
    target = folder / name if name else own
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.+)", prose_of(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_every_link_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page))
    assert [link for link in links if not resolves(link, page.parent, page)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[[^]]+\]\(docs/(.+?)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_every_page_that_the_code_names_exists():
    named = [
        (str(file.relative_to(ROOT)), link.decode())
        for file in files_in(*PACKAGES, "benchmarks", "deploy", "scripts", "tests")
        for link in re.findall(rb"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", file.read_bytes())
    ]
    assert named
    assert [(file, link) for file, link in named if not resolves(link, ROOT)] == []


@each_page
def test_every_path_in_the_project_exists(page):
    paths = [
        span for span in code_of(page)[0] if re.fullmatch(r"(bench|cli|client|libs|services|tests)/[a-z_/.]+", span)
    ]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def fields_of_settings(source):
    """Read from the text, since importing every service takes seconds."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef) and "Settings" in map(ast.unparse, node.bases):
            for field in node.body:
                # An alias is a string, and is found as one.
                if isinstance(field, ast.AnnAssign) and "validation_alias" not in ast.unparse(field):
                    yield f"KFC_{field.target.id.upper()}"


@pytest.fixture(scope="module")
def settings():
    names = set()
    for file in files_in(*PACKAGES, "benchmarks", pattern="*.py"):
        source = file.read_text()
        names.update(re.findall(rf'"({VARIABLE.pattern})"', source))
        if "(Settings):" in source:
            names.update(fields_of_settings(source))
    for file in files_in("tests", pattern="*.py"):
        names.update(re.findall(r'"(KFC_(?:TEST|LIVE)_\w+)"', file.read_text()))
    return names - NAMES_IN_NATS - GIVEN_TO_OTHER_PROGRAMS


def test_the_settings_page_has_a_row_for_every_setting_and_no_other(settings):
    first_cells = re.findall(r"^\|[^|]+", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert set(VARIABLE.findall(" ".join(first_cells))) == settings


@each_page
def test_every_variable_exists(page, settings):
    assert set(VARIABLE.findall(page.read_text())) - settings - NAMES_IN_NATS - GIVEN_TO_OTHER_PROGRAMS == set()


@pytest.fixture(scope="module")
def commands():
    """The options of each command and group, by its words."""

    def walk(command, words):
        yield words, {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
        context = typer.Context(command)
        for name in command.list_commands(context) if hasattr(command, "list_commands") else ():
            yield from walk(command.get_command(context, name), (*words, name))

    return dict(walk(typer.main.get_command(app), ()))


def exists(call, commands):
    words = tuple(call.split())
    command = next(words[:length] for length in (2, 1, 0) if words[:length] in commands)
    is_group = any(other[:-1] == command for other in commands if other)
    rest = words[len(command) :]
    if is_group and rest and rest[0][0].islower():
        return False
    return set(OPTION.findall(re.sub(r"'.*?'", "", call))) <= commands[command]


@each_page
def test_every_command_and_option_exists(page, commands):
    spans, lines = code_of(page)
    calls = [call for text in spans + lines for call in re.findall(r"(?<![\w/\"])kfcctl ([^|&;]+)", text)]
    calls += [span for span in spans if tuple(span.split()[:1]) in commands]
    assert [call for call in calls if not exists(call, commands)] == []
    alone = {option for span in spans if span.startswith("--") for option in OPTION.findall(span)}
    assert alone - OPTIONS_OF_COMPOSE - set().union(*commands.values()) == set()


def test_every_command_is_shown(commands):
    shown = "\n".join(text for page in PAGES for part in code_of(page) for text in part)
    calls = [" ".join(words) for words in commands if words]
    assert [call for call in calls if not re.search(rf"(^|kfcctl ){call}\b", shown, re.MULTILINE)] == []
