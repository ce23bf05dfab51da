"""Whether a run gave the reported crash. Pure.

A program that runs as root can put any text on the console. So the report counts only if breakpoints, which are set
from outside the guest, show that the kernel dumped a stack, and that the program took no way of faking that.
"""

from collections.abc import Collection

from kfc_crash.kinship import same_bug
from kfc_crash.report import Report
from kfc_text.showing import readable
from kfc_validator.kernel import leaks
from kfc_validator.kernel.machine_code import source_name
from kfc_validator.kernel.observation import Observation

_FORGERIES = {
    "wrote to /dev/kmsg": ("devkmsg_write",),
    "wrote to the console": ("uart_write", "uart_put_char", "uart_send_xchar", "tpk_write"),
    "opened the way to raw ports or memory": ("ioperm", "iopl", "write_port", "write_mem", "mmap_mem"),
    "asked the kernel for a crash or a dump": ("__handle_sysrq", "direct_entry"),
    "loaded a module": ("init_module", "finit_module"),
}
STACK_DUMPERS = ("dump_stack_print_info", "show_regs_print_info", "show_stack")

WATCHED = frozenset(STACK_DUMPERS).union(*_FORGERIES.values())
"""Functions, as the source names them."""


def with_leak(seen: Observation, reported: Report) -> Observation:
    return leaks.as_crash(seen, [leak.title for leak in seen.leaks or () if same_bug(leak, reported)])


def shortfall(seen: Observation, reported: Report, entered: Collection[str]) -> str | None:
    """Why it is not the crash, to follow "the program". `entered` are the watched functions that ran."""
    if seen.outcome == "did-not-run":
        return f"did not run: {seen.title}"
    if not seen.crashed:
        ending = "did not exit" if seen.exit_status is None else f"exited with status {seen.exit_status}"
        return f"{ending}, and caused no crash" + (f" in {seen.seconds:.0f} s" if seen.seconds >= 1 else "")
    # A program can silence a guest in many ways, so a hang is the reported one only in the kernel's own words.
    if not (seen.report and same_bug(seen.report, reported)):
        return f'caused another crash than the reported one: "{seen.title}"'
    if forgery := _forgery(seen, reported, entered):
        return f"{forgery}, so the report in its run does not count"
    return None


def _forgery(seen: Observation, reported: Report, entered: Collection[str]) -> str | None:
    # A bug may lie in one of those very functions.
    needed = {source_name(frame.function) for frame in reported.frames}
    for deed, functions in _FORGERIES.items():
        if needed.isdisjoint(functions) and any(name in entered for name in functions):
            return deed
    if leaks.is_leak(reported):
        return "printed a leak itself" if leaks.leaks_in(readable(seen.output)) else None
    if reported.stacks and not any(name in entered for name in STACK_DUMPERS):
        return "did not make the kernel dump a stack"
    return None
