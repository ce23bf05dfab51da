"""A backport's table as text."""

from collections.abc import Mapping, Sequence

from kfc_schemas.backports import Row
from kfc_text.showing import one_line


def as_text(rows: Sequence[Row], mails: Mapping[str, str]) -> str:
    """The grounds come first, so that the table is what stays on the screen. `mails` are by tree."""
    grounds = [f"{one_line(row.tree)}: {one_line(text)}" for row in rows for text in row.grounds]
    cells = [("Tree", "Bug", "Fix", "Verdict", "Job", "Mail")]
    cells += [(one_line(row.tree), row.bug, row.fix, _verdict(row), row.job, mails.get(row.tree, "-")) for row in rows]
    shown = [line if mails else line[:-1] for line in cells]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in shown]
    return "\n".join([*grounds, "", *table]).lstrip("\n")


def _verdict(row: Row) -> str:
    if row.verdict is None:
        return "-" if row.status == "finished" else row.status
    return f"{row.verdict}, flagged" if row.flags and row.is_fixed else row.verdict
