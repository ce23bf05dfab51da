"""KUnit suites that call the changed code. Built into a kernel, they run while it boots."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import basename, dirname

from kfc_crash.parser import parse
from kfc_text.showing import readable
from kfc_validator.kernel.arches import arch_of
from kfc_validator.kernel.build import options
from kfc_validator.kernel.build.make import first_error, make
from kfc_validator.kernel.build.options import Options
from kfc_validator.kernel.build.patched import Patched
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.flags.source import ChangedFile
from kfc_validator.kernel.observation import Observation
from kfc_validator.kernel.own_tests.selftests import DoesNotBuild
from kfc_validator.kernel.own_tests.subject import leading_to
from kfc_validator.kernel.slim.kbuild import read_build
from kfc_validator.kernel.slim.kconfig import Kconfig, condition, read_kconfig
from kfc_validator.kernel.vm.guests import Setup
from kfc_validator.kernel.vm.qemu import KERNEL, started
from kfc_workspace.confine import Overlay

_MAX_SUITES = 4
_FRAMEWORK = ("lib/kunit/", "include/kunit/")
_LINE_PREFIX = re.compile(r"(?m)^(?:\[[^]\n]*\])+ ?")


@dataclass(frozen=True)
class Suite:
    path: str
    options: frozenset[str]
    """Those that build it."""


def suites_for(sources: Sources, config: Options, files: Sequence[ChangedFile]) -> list[Suite]:
    """Those that need no more of the kernel than it has."""
    if not (paths := dict.fromkeys(path for file in files if file.is_c for path in _naming(sources, file))):
        return []
    kconfig = read_kconfig(sources.read, arch_of(config))
    tests = {name for name, symbol in kconfig.symbols.items() if re.search(r"\bKUNIT\b", " ".join(symbol.depends))}
    built = read_build(sources.read, {**config, **dict.fromkeys(tests, "y")}).files
    included = {
        basename(path): frozenset([option])
        for file in files
        for option, path in re.findall(r'#if.*\bCONFIG_(\w+)\)?\s*#include "(.*\.c)"', file.before)
    }
    guards = {path: (built.get(path) or included.get(basename(path), frozenset())) & tests for path in paths}
    suites = [Suite(path, own.union(*(_menus(kconfig, name) for name in own))) for path, own in guards.items() if own]
    return suites[:_MAX_SUITES]


def _naming(sources: Sources, file: ChangedFile) -> Iterator[str]:
    """The nearest first. Suites lie beside their code or in a folder for tests, or in lib for the core's headers."""
    names = set(leading_to(file))
    if file.path.endswith(".h") and "" in file.changed_functions:
        names |= set(re.findall(r"(?m)^#\s*define\s+(\w+)\(", file.before))
    here = dirname(file.path)
    for folder, inner in itertools.product(filter(None, (here, dirname(here), "lib")), ("", "test", "tests")):
        for found in sorted((sources.root / folder / inner).glob("*.c")):
            path = str(found.relative_to(sources.root))
            text = sources.read(path) if re.search("test|kunit", path) else ""
            if "kunit_test_suite" in text and names.intersection(re.findall(r"(\w+)\(", text)):
                yield path


def _menus(kconfig: Kconfig, name: str) -> set[str]:
    """Such as RUNTIME_TESTING_MENU, which build nothing."""
    depends = (condition(expression) for expression in kconfig.symbols[name].depends)
    return {other for ways in depends for way in ways for other in way if other.endswith("_MENU")}


async def image_with(suites: Sequence[Suite], build: Patched, files: Sequence[ChangedFile], folder: Path) -> Path:
    """In further layers over `build`. Whatever its patch has done to tests is undone."""
    source, output = (
        Overlay.kept_in(folder / name, layers.upper, *layers.lowers)
        for name, layers in (("source", build.source.overlay), ("output", build.output))
    )
    for file in files:
        if file.path.startswith(_FRAMEWORK) or "<kunit/test.h>" in file.before:
            (source.upper / file.path).parent.mkdir(parents=True, exist_ok=True)
            (source.upper / file.path).write_text(file.before, encoding="utf-8")
    config = build.base.config
    wanted = {name: "y" for suite in suites for name in sorted(suite.options)}
    (output.upper / ".config").write_text(options.render({**config.options, **wanted}), encoding="utf-8")
    quick_link = build.base.links_without_dwarf
    for target in ("olddefconfig", config.arch.image):
        if not (made := await make([target], source, output, quick_link=quick_link, tools=config.tools)).ok:
            raise DoesNotBuild(first_error(made.text))
    image = output.upper / config.arch.image_path
    return image if image.is_file() and image.resolve() == image else build.image


async def booted(setup: Setup, image: Path, folder: Path, seconds: float) -> Observation:
    """The suites have run by the time that the kernel looks for its root, so it is given none."""
    arguments = f"{setup.machine.kernel_args} kunit.enable=1 kunit_shutdown=halt"
    (folder / KERNEL).symlink_to(image)
    machine = replace(setup.machine, root_device=None, kernel_args=arguments)
    async with setup.slots.taken(machine.memory_mib), started(machine, folder, "kunit") as qemu:
        ended = await qemu.wait(lambda: qemu.is_down or qemu.console.panicked, seconds)
        console, spent = qemu.console, qemu.clock.seconds
        _, tap, said = _LINE_PREFIX.sub("", readable(console.data).replace("\r", "")).partition("TAP version")
        if not tap:
            return Observation("did-not-run", spent, "the kernel ran no suite")
        output = (tap + said).encode()
        if report := next((each for each in parse(tap + said) if "mount root" not in each.title), None):
            return Observation("crash", spent, report.title, report, output=output)
        return Observation("clean", spent, exit_status=int("not ok" in said) if ended else None, output=output)
