"""The commands that query a source tree's call graph. Finding nothing is an answer, with a reason and the status 0."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kfc_schemas.errors import BadInput
from kfcctl.commands import options as opt
from kfcctl.render.terminal import note

if TYPE_CHECKING:
    from kfc_trace.queries import Direction
    from kfcctl.render.trace import Form

Tree = Annotated[Path, typer.Option("--tree", metavar="TREE", help="A folder of C source.")]
Symbol = Annotated[str, typer.Argument(metavar="SYMBOL", help="A name, or FILE:NAME for one of several.")]
Start = Annotated[str, typer.Argument(metavar="A", help="The function that the chain starts in.")]
End = Annotated[str, typer.Argument(metavar="B", help="The function that it ends in.")]
Depth = Annotated[int, typer.Option("--depth", "-d", metavar="N", min=1, help="Levels to follow.")]
Direct = Annotated[bool, typer.Option("--direct", help="Leave out possible calls: ops tables and callbacks.")]
Dot = Annotated[bool, typer.Option("--dot", help="Print the graph for Graphviz.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Query the call graph of a source tree.", no_args_is_help=True, rich_markup_mode=None)
    group.command()(index)
    group.command("callers", help="List what calls a function.")(_neighbours("callers"))
    group.command("callees", help="List what a function calls.")(_neighbours("callees"))
    group.command()(path)
    group.command("def")(definition)
    app.add_typer(group, name="trace")


def index(tree: Tree = Path(), json: opt.Json = False) -> None:
    """Index the tree now. The other commands do so when they need to."""
    from kfcctl import tracing
    from kfcctl.render.trace import print_index

    with tracing.indexed(tree) as indexed:
        print_index(indexed, as_json=json)


def _neighbours(direction: "Direction") -> Callable[..., None]:
    def command(
        symbol: Symbol,
        tree: Tree = Path(),
        depth: Depth = 1,
        direct: Direct = False,
        dot: Dot = False,
        json: opt.Json = False,
    ) -> None:
        from kfcctl import tracing

        tracing.neighbours(direction, symbol, tree, _form(json, dot), depth, direct=direct)

    return command


def path(
    start: Start, end: End, tree: Tree = Path(), direct: Direct = False, dot: Dot = False, json: opt.Json = False
) -> None:
    """Find a short chain of calls from A to B."""
    from kfc_trace import paths, queries
    from kfcctl import tracing
    from kfcctl.render.trace import print_path

    form, found = _form(json, dot), None
    with tracing.indexed(tree) as indexed:
        try:
            if not (found := queries.path(indexed.graph, start, end, possible=not direct)):
                note(f"No chain of calls from {start} to {end}.")
        except queries.UnknownFunction as symbol:
            note(f"The tree has no function {symbol}.")
        except paths.GaveUp:
            note(f"The search met {paths.MAX_EDGES} calls without finding a chain; try closer functions.")
    print_path(found, form)


def definition(symbol: Symbol, tree: Tree = Path(), json: opt.Json = False) -> None:
    """Show the source of a function, struct, enum, typedef or macro."""
    from kfc_trace import queries
    from kfcctl import tracing
    from kfcctl.render.trace import print_definitions

    with tracing.indexed(tree) as indexed:
        print_definitions(queries.definitions(indexed.graph, symbol), symbol, as_json=json)


def _form(json: bool, dot: bool) -> "Form":
    if json and dot:
        raise BadInput("give --json or --dot, not both")
    return "json" if json else "dot" if dot else "text"
