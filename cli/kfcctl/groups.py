"""Options that several commands take, each declared once, as the field of a dataclass."""

import dataclasses
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from kfc_schemas.defaults import RANGES, out_of_range
from kfc_schemas.errors import BadInput


def option(usage: str, text: str, default: Any = None, *, title: str = "Options") -> Any:
    """`usage` is the flags and then any placeholder, as in `--jobs -j N`. `--help` lists it under `title`."""
    return dataclasses.field(default=default, metadata={"usage": usage.split(), "help": text, "title": title})


def given(group: Any) -> list[str]:
    """The flags whose values are not the defaults."""
    changed = (field for field in dataclasses.fields(group) if getattr(group, field.name) != field.default)
    return [field.metadata["usage"][0].partition("/")[0] for field in changed]


def add(
    app: typer.Typer, function: Callable[..., Any], *, name: str | None = None, without: Collection[str] = ()
) -> None:
    """Add a command, which may be a coroutine. A parameter that is such a dataclass stands for all its options."""
    parameters = inspect.signature(function).parameters.values()
    groups = {each.name: each.annotation for each in parameters if isinstance(each.annotation, type)}
    groups = {key: kind for key, kind in groups.items() if dataclasses.is_dataclass(kind)}

    @functools.wraps(function)
    def command(**values: Any) -> None:
        for key, kind in groups.items():
            own = [each for each in values if each.startswith(f"{key}__")]
            values[key] = kind(**{each.removeprefix(f"{key}__"): values.pop(each) for each in own})
        if inspect.iscoroutine(work := function(**values)):
            from kfcctl.running import run

            run(work)

    taken = set(without)
    spread = [new for each in parameters for new in (_options(each, taken) if each.name in groups else [each])]
    vars(command)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in spread])
    app.command(name, cls=_Titled)(command)


def _options(group: inspect.Parameter, taken: set[str]) -> Iterator[inspect.Parameter]:
    """Of two groups that have a flag, the first gets it."""
    for field in dataclasses.fields(group.annotation):
        usage = field.metadata["usage"]
        if usage[0] not in taken:
            taken.add(usage[0])
            declared = typer.Option(
                *(word for word in usage if word.startswith("-")),
                metavar=None if usage[-1].startswith("-") else usage[-1],
                help=field.metadata["help"],
                rich_help_panel=field.metadata["title"],
                show_default=bool(field.default),
                callback=_bounded(usage[0], field.name) if field.name in RANGES else None,
            )
            name, annotation = f"{group.name}__{field.name}", Annotated[field.type, declared]
            yield inspect.Parameter(name, group.KEYWORD_ONLY, default=field.default, annotation=annotation)


def _bounded(flag: str, field: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if problem := out_of_range(field, value):
            raise BadInput(f"{flag} {problem}")
        return value

    return check


class _Titled(TyperCommand):
    """typer has titled groups only with rich, which is slow to load."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, Arguments=[], Options=[])
        for parameter in self.get_params(ctx):
            if row := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections[getattr(parameter, "rich_help_panel", None) or usual].append(row)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
