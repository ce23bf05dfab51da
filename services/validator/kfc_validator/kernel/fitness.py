"""Whether a crash can be built and shown on this machine, as far as that can be told without building."""

from kfc_schemas.errors import BadInput
from kfc_validator.kernel.arches import arch_of
from kfc_validator.kernel.build import options
from kfc_validator.kernel.build.compilers import Version, family_of, sole_family
from kfc_validator.kernel.build.kernels import detectors_needed
from kfc_validator.kernel.build.needs import COMPILER_NEEDS, LIBC_32_BIT, REMEDY, lacking, lacking_for
from kfc_validator.kernel.build.reproducers import examine

OLDEST_KERNEL = (4, 19)


def obstacle(
    *,
    title: str | None = None,
    compiler: str | None = None,
    config: bytes | None = None,
    reproducer: bytes | None = None,
    version: Version | None = None,
) -> str | None:
    """By whatever is known of the crash. Any compiler will do that can build its detector."""
    if names := lacking():
        return f"this machine lacks {names}; {REMEDY}"
    if version and version < OLDEST_KERNEL:
        return "Linux {}.{} is older than {}.{}, and needs a build image".format(*version[:2], *OLDEST_KERNEL)
    try:
        family_of(compiler or "gcc")
        given = options.read(config) if config else {}
        program = examine("reproducer", reproducer) if reproducer else None
        if program and config:
            program.require_fit_for(arch_of(given))
    except BadInput as error:
        return str(error)
    if lack := lacking_for(arch_of(given)):
        return lack
    detectors = dict.fromkeys(detectors_needed(title, given), "y")
    if (family := sole_family(detectors)) and COMPILER_NEEDS[family].problem():
        return f"{' and '.join(detectors)} needs {family}, which this machine lacks; {REMEDY}"
    if program and program.kind == "c" and program.is_32_bit and LIBC_32_BIT.problem():
        return f"the reproducer is for 32-bit x86, and this machine lacks the {LIBC_32_BIT.name}; {REMEDY}"
    return None
