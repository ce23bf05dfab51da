"""Opening a dump with its vmlinux, and with no other."""

from contextlib import suppress
from pathlib import Path

import drgn

from kfc_crash.dumps import formats
from kfc_crash.dwarf import offline_program
from kfc_crash.vmlinux import BANNER, Vmlinux
from kfc_schemas.errors import BadInput
from kfc_text.showing import one_line

_TOP_PAGE_TABLES = ("init_top_pgt", "init_level4_pgt")
_UPPER_HALF = 1 << 63


def open_program(path: Path, vmlinux: Vmlinux) -> drgn.Program:
    """The messages of its `BadInput` do not repeat the dump's path."""
    formats.require_readable_format(path)
    note = formats.vmcoreinfo(path)
    if note:
        _require_same_build(note, vmlinux)
    formats.require_whole(path)
    vmlinux.require_debug_info()
    try:
        # QEMU's compressed dumps do not say which architecture they are of.
        linked = _as_linked(vmlinux)
        program = offline_program(linked.platform, note or _assumed_note(vmlinux, linked))
        program.set_core_dump(path)
        program.main_module("kernel", create=True).try_file(vmlinux.path, force=True)
        banner = BANNER.match(program.read(program.symbol("linux_banner").address, 640))
    except Exception as error:
        if note:
            raise BadInput(f"the dump cannot be read ({one_line(str(error), 200)})") from None
        banner = None
    if banner is None or not _has_kernel_at_its_place(program):
        raise _not_found(path, vmlinux, has_note=bool(note))
    if vmlinux.banners and banner[0] not in vmlinux.banners:
        theirs, ours = banner[0].decode(), vmlinux.banners[-1].decode()
        raise BadInput(f'it comes from "{theirs}", but the vmlinux {vmlinux.path} is "{ours}"')
    if program.symbol("linux_banner").address >= _UPPER_HALF:
        # QEMU gives physical addresses as virtual ones too, so a NULL pointer would seem to lead somewhere.
        program.add_memory_segment(0, _UPPER_HALF, _unmapped)
    # Without debug info of their own, modules still lend their unwinding tables.
    with suppress(Exception):
        program.create_loaded_modules()
    return program


def _unmapped(address: int, *_: object) -> bytes:
    raise drgn.FaultError("not a kernel address", address)


def _require_same_build(note: bytes, vmlinux: Vmlinux) -> None:
    fields = dict(line.partition("=")[::2] for line in note.decode().split("\n"))
    release, build_id = fields["OSRELEASE"], fields.get("BUILD-ID", "")
    vmlinux.require_release(release)
    # The kernel pads a shorter id with zeros, and has only zeros if it found none.
    if build_id.strip("0") and vmlinux.build_id and not build_id.startswith(vmlinux.build_id):
        raise BadInput(
            f"it comes from Linux {release} with build id {build_id}, but the vmlinux {vmlinux.path} is "
            f"Linux {vmlinux.release or 'of an unknown release'} with build id {vmlinux.build_id}"
        )


def _as_linked(vmlinux: Vmlinux) -> drgn.Program:
    program = offline_program()
    module = program.extra_module("vmlinux", create=True)
    module.address_range = (0, 0)
    module.try_file(vmlinux.path, force=True)
    return program


def _assumed_note(vmlinux: Vmlinux, linked: drgn.Program) -> bytes:
    """An x86-64 kernel that runs where it was linked needs no help from the kernel to be read."""
    table = next(symbol.address for name in _TOP_PAGE_TABLES for symbol in linked.symbols(name))
    lines = (
        f"OSRELEASE={vmlinux.release}",
        "PAGESIZE=4096",
        f"SYMBOL(swapper_pg_dir)={table:x}",
        "NUMBER(phys_base)=0",
    )
    return "".join(f"{line}\n" for line in lines).encode()


def _has_kernel_at_its_place(program: drgn.Program) -> bool:
    """Where there is no build id to compare, another build shows in that its variables lie elsewhere."""
    try:
        return bool(program["init_task"].real_parent == program["init_task"].address_of_())
    except Exception:
        return False


def _not_found(path: Path, vmlinux: Vmlinux, *, has_note: bool) -> BadInput:
    if has_note:
        return BadInput(f"it comes from another build of Linux {vmlinux.release} than the vmlinux {vmlinux.path}")
    vmlinux.require_release(formats.release(path))
    return BadInput(
        f"it has no VMCOREINFO note, and the kernel of {vmlinux.path} is not at its linked address there; "
        "it is a dump of a program, of another build, or of a relocated kernel"
    )
