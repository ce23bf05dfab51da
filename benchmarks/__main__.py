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
from benchmarks.figures import Figure, Unavailable, row
from benchmarks.kernels.cases import CASES
from kfc_bench import planted


def available(asked: list[str]) -> dict[str, Callable[..., Iterable[Figure | str]]]:
    """Importing every benchmark is slow, so only those that are asked for are, if all of them exist."""
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.name.startswith("_")]
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names if not asked or name in asked}
    runs = {name: module.run for name, module in modules.items() if hasattr(module, "run")}
    return runs if runs.keys() >= set(asked) else available([])


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument(
        "--configs", type=Path, metavar="DIR", help="for kernels, arm64 and validation: the folder of syzbot's configs"
    )
    cases = [*(case.name for case in CASES), *(bug.name for bug in planted.bugs()), planted.HELD_OUT]
    parser.add_argument("--cases", nargs="+", default=(), choices=cases, help="for kernels and suite")
    return parser


def main(argv: list[str]) -> int:
    """Exits 1 if a benchmark breaks. A missed target is a result, and is printed as one."""
    options = parser().parse_args(argv)
    asked = options.names
    runs = available(asked) | {"kernels": partial(kernels.run, options.configs, options.cases)}
    if "suite" in runs:
        runs["suite"] = partial(runs["suite"], options.cases)
    for name in runs.keys() & {"arm64", "validation"}:
        runs[name] = partial(runs[name], options.configs)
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
