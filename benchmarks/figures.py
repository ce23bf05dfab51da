"""What a benchmark reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One measured value. With `at_least` or `at_most` it is held against a target."""

    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def meets_target(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    @property
    def target(self) -> str:
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        return ", ".join(f"{word} {bound:g}" for word, bound in bounds if bound is not None)


class Unavailable(Exception):
    """The benchmark needs data that this machine lacks. The message says how to supply it."""


def row(figure: Figure | str) -> str:
    if isinstance(figure, str):
        return f"  {figure}"
    value = f"{figure.value:,.0f}" if abs(figure.value) >= 1000 else f"{figure.value:.3g}"
    target = f"{'met' if figure.meets_target else 'MISSED'}: {figure.target}" if figure.target else ""
    return f"  {figure.name:<76} {value:>9} {figure.unit:<7} {target}".rstrip()


def share(name: str, hits: list[bool], at_least: float | None = None) -> Figure:
    return Figure(f"{name} ({len(hits)})", 100 * sum(hits) / len(hits), "%", at_least=at_least)
