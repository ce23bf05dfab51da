"""`python -m benchmarks [NAME...]` runs every module here that has a `run`, or those named."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import benchmarks
from benchmarks import kernels
from benchmarks.figures import Figure, Unavailable
from benchmarks.kernels.cases import CASES


def available() -> dict[str, Callable[[], Iterable[Figure | str]]]:
    names = (module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.name.startswith("_"))
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names}
    return {name: module.run for name, module in modules.items() if hasattr(module, "run")}


def row(figure: Figure | str) -> str:
    if isinstance(figure, str):
        return f"  {figure}"
    value = f"{figure.value:,.0f}" if abs(figure.value) >= 1000 else f"{figure.value:.3g}"
    target = f"{'met' if figure.meets_target else 'MISSED'}: {figure.target}" if figure.target else ""
    return f"  {figure.name:<76} {value:>9} {figure.unit:<7} {target}".rstrip()


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--configs", type=Path, metavar="DIR", help="for kernels: the folder of syzbot's configs")
    parser.add_argument("--cases", nargs="+", default=(), choices=[case.name for case in CASES], help="for kernels")
    return parser


def main(argv: list[str]) -> int:
    """Exits 1 if a benchmark breaks. A missed target is a result, and is printed as one."""
    options = parser().parse_args(argv)
    asked = options.names
    runs = available() | {"kernels": partial(kernels.run, options.configs, options.cases)}
    if unknown := [name for name in asked if name not in runs]:
        print(f"There is no benchmark {unknown[0]}; there are {', '.join(runs)}.", file=sys.stderr)
        return 2
    print(f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    broken = False
    for name in asked or runs:
        print(f"\n{name}", flush=True)
        try:
            for figure in runs[name]():
                print(row(figure), flush=True)
        except Unavailable as reason:
            print(f"  not measured: {reason}")
        except Exception:
            traceback.print_exc()
            broken = True
    return int(broken)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
