"""Whether a crash can be built and shown on this machine, as far as that can be told without building."""

from kfc_schemas.errors import BadInput
from kfc_validator.kernel.build import options
from kfc_validator.kernel.build.compilers import COMPILERS, Tools, Version, family_of, sole_family
from kfc_validator.kernel.build.options import Options
from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.requirements import COMPILER_NEEDS, LIBC_32_BIT, REQUIREMENTS

OLDEST_KERNEL = (4, 19)
REMEDY = "`kfcctl doctor --install` brings it"

_DETECTORS = ("KASAN", "KMSAN", "KCSAN", "UBSAN", "KFENCE")
_SOLE_WITNESSES = ("KMSAN", "KCSAN")
"""What these report has no other symptom."""


def obstacle(
    *,
    title: str | None = None,
    compiler: str | None = None,
    config: bytes | None = None,
    reproducer: bytes | None = None,
    version: Version | None = None,
) -> str | None:
    """By whatever is known of the crash. Any compiler will do that can build its detector."""
    if lacking := [need.name for need in REQUIREMENTS if not need.optional and need.problem()]:
        return f"this machine lacks {', '.join(lacking)}; {REMEDY}"
    if version and version < OLDEST_KERNEL:
        return "Linux {}.{} is older than {}.{}, and needs a build image".format(*version[:2], *OLDEST_KERNEL)
    try:
        family_of(compiler or "gcc")
        given = options.read(config) if config else {}
        program = examine("reproducer", reproducer) if reproducer else None
    except BadInput as error:
        return str(error)
    detectors = dict.fromkeys(detectors_needed(title, given), "y")
    if (family := sole_family(detectors)) and COMPILER_NEEDS[family].problem():
        return f"{' and '.join(detectors)} needs {family}, which this machine lacks; {REMEDY}"
    if program and program.kind == "c" and program.is_32_bit and LIBC_32_BIT.problem():
        return f"the reproducer is for 32-bit x86, and this machine lacks the {LIBC_32_BIT.name}; {REMEDY}"
    return None


def detectors_needed(title: str | None, given: Options) -> list[str]:
    """The one that made the report. Without a report, any sanitizer of the config's may have."""
    if title is None:
        return [name for name in ("KASAN", *_SOLE_WITNESSES) if given.get(name) == "y"]
    named = (name for name in _DETECTORS if title.startswith(f"{name}:"))
    return [name for name in named if name in _SOLE_WITNESSES or given.get(name) == "y"]


def require_detectors(title: str | None, given: Options, resolved: Options, tools: Tools) -> None:
    for name in detectors_needed(title, given):
        if resolved.get(name) == "y":
            continue
        if given.get(name) != "y":
            raise BadInput(f"the report is {name}'s, and the config lacks CONFIG_{name}=y, so it cannot be reproduced")
        family = sole_family({name: "y"})
        if family and family != tools.family:
            remedy = f"; {REMEDY} ({COMPILERS[family].package})" if COMPILER_NEEDS[family].problem() else ""
            raise BadInput(f"CONFIG_{name} needs {family}, and the compiler at hand is {tools.compiler}{remedy}")
        raise BadInput(
            f"this tree and {tools.compiler} cannot build CONFIG_{name}, without which the crash is not seen"
        )
