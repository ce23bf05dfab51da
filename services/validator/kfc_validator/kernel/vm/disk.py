"""A user's disk image. Guests write only to overlays of it."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import asyncssh

from kfc_runtime.process import run
from kfc_schemas.errors import BadInput, InfrastructureError
from kfc_schemas.spec import GuestImage
from kfc_text.showing import one_line
from kfc_validator.kernel.vm.runner import Entrance
from kfc_validator.kernel.vm.ssh import Login

_SECTOR = 512
_HEAD_BYTES = 1 << 17
_FILE_SYSTEMS = ((0x438, b"\x53\xef"), (0, b"XFSB"), (0x10040, b"_BHRfS_M"), (0, b"hsqs"), (0x400, b"\x10\x20\xf5\xf2"))
_GPT_SWAP = bytes.fromhex("6dfd5706aba4c44384e50933c84b4f4f")


@dataclass(frozen=True)
class Disk:
    path: Path
    format: str
    root_device: str
    entrance: Entrance

    async def create_overlay(self, overlay: Path) -> None:
        # Through a link, since QEMU reads a colon in a backing file's name as a protocol.
        overlay.with_name("image").unlink(missing_ok=True)
        overlay.with_name("image").symlink_to(self.path)
        argv = ["qemu-img", "create", "-f", "qcow2", "-b", "image", "-F", self.format, overlay.name]
        made = await run(argv, cwd=overlay.parent)
        if not made.ok:
            raise InfrastructureError(f"cannot make an overlay of {self.path}: {one_line(made.text)}")


async def examine(image: GuestImage, scratch: Path) -> Disk:
    login = Login(image.user, _read_key(image.key_path))
    described = await run(["qemu-img", "info", "--output=json", image.path])
    if not described.ok:
        raise BadInput(f"cannot read the disk image: {one_line(described.text)}")
    kind = json.loads(described.text[described.text.index("{") :])["format"]
    device = image.root_device
    if device is None:
        argv = ["qemu-img", "dd", "-f", kind, f"bs={_HEAD_BYTES}", "count=1", f"if={image.path}", "of=head"]
        copied = await run(argv, cwd=scratch)
        if not copied.ok:
            raise BadInput(f"cannot read the disk image: {one_line(copied.text)}")
        device = root_device((scratch / "head").read_bytes())
    if device is None:
        raise BadInput(f"found no file system or Linux partition in {image.path}; unpack it, or give --root-device")
    return Disk(Path(image.path), kind, device, login)


def root_device(head: bytes) -> str | None:
    """The whole disk if it holds a file system, or else its largest Linux partition."""
    if any(head.startswith(magic, offset) for offset, magic in _FILE_SYSTEMS):
        return "/dev/vda"
    sizes = _partition_sizes(head.ljust(_HEAD_BYTES, b"\0"))
    return f"/dev/vda{sizes.index(max(sizes)) + 1}" if any(sizes) else None


def _partition_sizes(head: bytes) -> list[int]:
    if head.startswith(b"EFI PART", _SECTOR):
        first, count, size = struct.unpack_from("<QII", head, _SECTOR + 72)
        offsets = (first * _SECTOR + number * size for number in range(min(count, 128)))
        entries = (struct.unpack_from("<16s16xQQ", head, at) for at in offsets if at + 48 <= len(head))
        return [max(end - start, 0) if any(kind) and kind != _GPT_SWAP else 0 for kind, start, end in entries]
    if head.startswith(b"\x55\xaa", 510):
        return [size if kind == 0x83 else 0 for kind, size in struct.iter_unpack("<4xB7xI", head[446:510])]
    return []


def _read_key(path: str) -> asyncssh.SSHKey:
    try:
        return asyncssh.read_private_key(path)
    except OSError as error:
        raise BadInput(f"cannot read the SSH key {path}: {error.strerror}") from None
    except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
        raise BadInput(f"the SSH key {path} must be a private key without a passphrase: {error}") from None
