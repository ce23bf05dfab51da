"""The kernels that a job may build from the user's config: cut to the crash, widened, and whole."""

import re
from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kfc_crash import definitions
from kfc_crash.report import Report
from kfc_schemas.evidence import Scope
from kfc_validator.kernel.build import options
from kfc_validator.kernel.build.configure import Config, resolved_from
from kfc_validator.kernel.build.reproducers import Program
from kfc_validator.kernel.build.sources import Sources
from kfc_validator.kernel.slim import names, patches
from kfc_validator.kernel.slim.cut import Survey
from kfc_validator.kernel.slim.kbuild import read_build
from kfc_validator.kernel.slim.kconfig import read_kconfig
from kfc_validator.storage import Storage
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import Tree

_LARGE_OPTIONS = 1000
_LARGE_FILES = 2000
_WORTHWHILE_SHARE = 0.75
"""Of the whole config's files. A kernel with more saves less than a miss would cost."""
_NEAR_SUSPECTS = 3
_FEW_OPTIONS = 8
_ENTRY_CODE = re.compile(r"arch/\w+/kernel/entry")
"""It is on every stack, and has ACPI and much else beside it."""
# Any crash may hang on these without a trace of them in its stack.
_UNSEEN_AREAS = ("security", "crypto", "drivers/acpi")


@dataclass(frozen=True)
class Needs:
    """What a job knows before its first build."""

    report: Report | None
    programs: Sequence[Program]
    diff: bytes
    has_image: bool


async def narrowest_first(storage: Storage, tree: Tree, whole: Config, needs: Needs) -> AsyncGenerator[Config, None]:
    """Those that are worth trying before the whole config. A small one has none."""
    if sum(value == "y" for value in whole.options.values()) <= _LARGE_OPTIONS:
        return
    sources = Sources(tree.path)
    survey = await in_thread(partial(_survey, sources, whole))
    if (total := len(survey.build.files)) <= _LARGE_FILES:
        return
    earlier = None
    for scope, wanted in await in_thread(partial(_wanted, sources, survey, needs)):
        config = await _cut(storage, tree, whole, survey, wanted, scope)
        size = len((await in_thread(partial(read_build, sources.read, config.options))).files)
        if size < _WORTHWHILE_SHARE * total and config.text != earlier and not whole.request.unmet(config.options):
            earlier = config.text
            yield config


async def holding(storage: Storage, tree: Tree, config: Config, diff: bytes) -> Config:
    """The config, widened if it leaves out code that the patch changes."""
    if config.whole is None:
        return config
    sources = Sources(tree.path)
    survey = await in_thread(partial(_survey, sources, config.whole))
    have = {name for name, value in config.options.items() if value == "y"}
    wanted = await in_thread(partial(patches.options_for, survey, sources.read, diff, have))
    if wanted <= have:
        return config
    return await _cut(storage, tree, config.whole, survey, have | wanted, "widened")


async def widened(storage: Storage, tree: Tree, config: Config, wanted: Collection[str]) -> Config:
    """The config, with these options of the whole one too."""
    have = {name for name, value in config.options.items() if value == "y"}
    if config.whole is None or have.issuperset(wanted):
        return config
    survey = await in_thread(partial(_survey, Sources(tree.path), config.whole))
    return await _cut(storage, tree, config.whole, survey, have.union(wanted), "widened")


async def _cut(storage: Storage, tree: Tree, whole: Config, survey: Survey, wanted: set[str], scope: Scope) -> Config:
    async def resolved(names: set[str]) -> Config:
        asked = survey.cut([*whole.request.needed, *options.HELPFUL, *names])
        return replace(whole, text=await resolved_from(storage, tree, whole, asked), whole=whole, scope=scope)

    config = await resolved(wanted)
    more = survey.named_by(name for name in wanted if config.options.get(name) != "y")
    return await resolved(wanted | more) if more else config


def _survey(sources: Sources, whole: Config) -> Survey:
    return Survey(whole.options, read_kconfig(sources.read, whole.arch), read_build(sources.read, whole.options))


def _wanted(sources: Sources, survey: Survey, needs: Needs) -> list[tuple[Scope, set[str]]]:
    known = names.read_names(sources.read, survey.build)
    mentioned = {name for program in needs.programs for name in program.names(sources.read)}
    used = known.files_for(mentioned)
    crashed, near = _files_of(needs.report, sources)
    wanted = survey.guards([*known.system_calls, *used, *crashed]) | names.virtual_hardware(mentioned)
    wanted.update(*(survey.guards_beside(path) for path in near if not _ENTRY_CODE.match(path)))
    # A family's protocols lie beside it, and a program gives them only as numbers.
    wanted.update(*(beside for beside in map(survey.guards_beside, used) if len(beside) <= _FEW_OPTIONS))
    wanted |= patches.options_for(survey, sources.read, needs.diff, survey.needed_for(wanted) | survey.core)
    areas = _areas(crashed or [path for path in used if not path.startswith("drivers/")]) | {
        *_UNSEEN_AREAS,
        *(["fs"] if needs.has_image else []),
    }
    return [("cut", wanted), ("widened", wanted | survey.guards_under(areas))]


def _files_of(report: Report | None, sources: Sources) -> tuple[set[str], set[str]]:
    """Those of the report's stacks, and those of them that are nearest to the fault."""
    if report is None:
        return set(), set()
    if not any(frame.file for stack in report.stacks for frame in stack.frames):
        (report,) = definitions.Tree(sources.root).resolve([report])
    stacked = (frame.file for stack in report.stacks for frame in stack.frames if frame.reliable)
    near = _in_tree([report.guilty_file, *(suspect.file for suspect in report.suspects[:_NEAR_SUSPECTS])])
    return near | _in_tree(stacked), near


def _in_tree(paths: Iterable[str | None]) -> set[str]:
    return {path for path in paths if path and not path.startswith("/")}


def _areas(paths: Collection[str]) -> set[str]:
    """Such as `net` or `drivers/usb`. Every system call passes through `fs` itself, which says nothing."""
    return {found[0] for path in paths if (found := re.match(r"drivers/[^/]+(?=/)|(?!drivers/)\w+(?=/.+/)", path))}
