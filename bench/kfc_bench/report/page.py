"""A report as one HTML page with no scripts, and as a few lines of text."""

import jinja2

from kfc_bench.report import plots
from kfc_bench.report.figures import ArmFigures, Report
from kfc_bench.report.statistics import Estimate
from kfc_schemas.wording import cost, counted

NO_FIX_RATE = (
    "Not a fix rate. Nothing shows that a real model gave these replies: they may be scripted or replayed. "
    "For a model that you serve yourself, start a run with --real-model."
)
_FORMATS = {"rate": "{:.0%}", "change": "{:+.0%}", "steps": "{:,.1f}", "tokens": "{:,.0f}", "dollars": "${:,.3f}"}
_SHOWN_CAPS = (1, 2, 3, 5, 10, 15, 20, 30, 40, 60, 100)


def html(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("kfc_bench.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(value=_value, interval=_interval, cost=cost, counted=counted)
    arms = report.measured or report.rehearsal or {}
    last_cap = len(arms["full"].by_step_cap)
    learners = {arm: arms[arm] for arm in arms if arm in ("full", "no-memory")}
    return templates.get_template("page.html.j2").render(
        report=report,
        settings=report.settings,
        arms=arms,
        warning=None if report.measured else NO_FIX_RATE,
        frame=plots,
        caps=[cap for cap in range(1, last_cap + 1) if cap in (*_SHOWN_CAPS, last_cap)],
        by_k=plots.plot({arm: own.overall.pass_at["execution"] for arm, own in arms.items()}),
        by_cap=plots.plot({arm: own.by_step_cap for arm, own in arms.items()}),
        by_bugs_seen=plots.plot({arm: own.learning_curve for arm, own in learners.items()}),
    )


def text(report: Report) -> str:
    lines = [f"Run {report.run}: {counted(report.bugs, 'bug')} of {report.data_set}"]
    for arm, counts in report.counts.items():
        lines.append(f"{arm}: " + ", ".join(f"{count} {state}" for state, count in counts.items() if count))
        if report.measured:
            lines += _rates(report.measured[arm])
    return "\n".join([*lines, *([] if report.measured else [NO_FIX_RATE])])


def _rates(arm: ArmFigures) -> list[str]:
    return [
        f"  {name.replace('_', ' '):<13}"
        + ", ".join(
            f"pass@{k} {_value(curve[k - 1])} ({_interval(curve[k - 1])})"
            for k in sorted({1, len(curve)})
            if curve[k - 1]
        )
        for name, curve in arm.overall.pass_at.items()
        if curve[0]
    ]


def _value(estimate: Estimate | None, unit: str = "rate") -> str:
    return _FORMATS[unit].format(estimate.value) if estimate else "n/a"


def _interval(estimate: Estimate | None, unit: str = "rate") -> str:
    if estimate is None or estimate.low is None:
        return ""
    return " to ".join(map(_FORMATS[unit].format, (estimate.low, estimate.high)))
