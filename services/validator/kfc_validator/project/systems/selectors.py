"""A test id in each runner's own filter syntax."""

import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from kfc_schemas.project import Step
from kfc_validator.project.reports.ids import dotted, meson_name, node_id, unnumbered

PLACEHOLDER = "{test_id}"


def for_test(step: Step, test_id: str) -> Step:
    """The step that runs this one test."""
    words = _SELECTORS[step.selector](unnumbered(test_id)) if step.selector else [test_id]
    argv: list[str] = []
    for argument in step.argv:
        argv += words if argument == PLACEHOLDER else [argument.replace(PLACEHOLDER, words[0])]
    env = {name: value.replace(PLACEHOLDER, words[0]) for name, value in step.env.items()}
    return replace(step, argv=tuple(argv), env=env)


def leaving_out(suite: Step, target: Step, test_ids: Sequence[str]) -> Step | None:
    """The suite without these tests, if its runner can do that."""
    names = [unnumbered(test_id) for test_id in test_ids]
    if target.selector == "path":
        words = [f"--deselect={_pytest(name)[0]}" for name in names]
    elif target.selector == "regex":
        words = ["-E", f"^({'|'.join(map(_escaped, names))})$"]
    elif target.selector == "cargo":
        words = ["--", "--exact", *(f"--skip={name}" for name in names)]
    else:
        return None
    return replace(suite, argv=(*suite.argv, *words))


def _escaped(text: str) -> str:
    """`re.escape` also escapes characters that some dialects then refuse."""
    return re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", text)


def _path(test_id: str) -> list[str]:
    return [f"./{test_id}" if test_id.startswith(("-", "@")) else test_id]


def _pytest(test_id: str) -> list[str]:
    """A node id, or unittest's `package.module.Class.name`."""
    name = dotted(test_id)
    if not re.fullmatch(r"\w+(\.\w+)+", name) or name.endswith(".py"):
        return _path(test_id)
    return [node_id(name)]


def _unittest(test_id: str) -> list[str]:
    """A part of the full name, which starts wherever discovery does. The rest is left to the matching of results."""
    return [re.split(r"::|[./]", dotted(test_id).rstrip("/").removesuffix(".py"))[-1]]


def _cargo(test_id: str) -> list[str]:
    if documented := re.fullmatch(r"(\S+\.rs) -(?: ([\w:]+).*)?.*", test_id):
        # rustdoc splits its filter at spaces.
        return ["--doc", "--", documented[2] or documented[1]]
    return ["--", "--exact", test_id]


def _go(test_id: str) -> list[str]:
    """The package is left to the matching of results."""
    name = re.search(r"(?:^|::|[./ ])((?:Test|Example|Fuzz)\w*(?:/.*)?)$", test_id)
    if name is None:
        return ["."]
    return ["/".join(f"^{_escaped(part)}$" for part in name[1].replace(" ", "_").split("/"))]


def _maven(test_id: str) -> list[str]:
    name = re.sub(r"[(\[].*", "", test_id).replace("::", "#")
    return [name if "#" in name else re.sub(r"(\b[A-Z][\w$]*)\.([a-z_]\w*)$", r"\1#\2", name)]


def _dotnet(test_id: str) -> list[str]:
    name = test_id.partition("(")[0].replace("::", ".")
    return ["FullyQualifiedName~" + re.sub(r"[\\&|=!~]", r"\\\g<0>", name)]


def _swift(test_id: str) -> list[str]:
    return ["[./]".join(map(_escaped, re.split(r"::|[./]", test_id))) + r"\b"]


def _rspec(test_id: str) -> list[str]:
    """`file::full description`, or a path."""
    path, _, description = test_id.partition("::")
    if not path.endswith(".rb"):
        return ["--example", test_id]
    return [*_path(path), "--example", description] if description else _path(path)


def _phpunit(test_id: str) -> list[str]:
    name = test_id.partition(" with data set ")[0]
    return [r"/\b" + r"\W+".join(re.findall(r"\w+", name)) + r"\b/"]


_SELECTORS: dict[str, Callable[[str], list[str]]] = {
    "path": _pytest,
    "unittest": _unittest,
    "regex": lambda test_id: [f"^{_escaped(test_id)}$"],
    "meson": lambda test_id: ["--", meson_name(test_id)],
    "cargo": _cargo,
    "go": _go,
    "maven": _maven,
    "dotnet": _dotnet,
    "swift": _swift,
    "rspec": _rspec,
    "phpunit": _phpunit,
}
