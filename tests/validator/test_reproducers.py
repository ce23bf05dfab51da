"""Reproducers as people have them. They are run here, on the host, so each only exits."""

import subprocess

import pytest

from kfc.headers import with_local_headers
from kfc_schemas.errors import BadInput
from kfc_validator.kernel.build.programs import guest_files
from kfc_validator.kernel.build.reproducers import examine
from kfc_validator.kernel.vm.built_in import commands_for
from kfc_validator.storage import Storage
from tests.support.trees import write_tree

RESOLVER = '#include <arpa/inet.h>\nint main(void) { char b[4]; return inet_net_pton(AF_INET, "10/7", b, 4); }\n'
SIZES = "int main(void) { return sizeof(long); }\n"


@pytest.fixture
def ran(tmp_path):
    async def ran(data):
        """Whether it said that it had started, and its exit status."""
        files = await guest_files(Storage(tmp_path / "cache"), "reproducer", examine("reproducer", data))
        for file in write_tree(tmp_path / "guest", files).iterdir():
            file.chmod(0o755)
        argv = ["/bin/sh", "-c", "./reproducer 3>&1"]
        done = subprocess.run(argv, cwd=tmp_path / "guest", env={"KFC_START": "1"}, capture_output=True)
        return done.stdout == b"S", done.returncode

    return ran


def compiled(tmp_path, *flags):
    subprocess.run(["gcc", *flags, "-xc", "-o", tmp_path / "a.out", "-"], input=SIZES.encode(), check=True)
    return (tmp_path / "a.out").read_bytes()


@pytest.mark.parametrize(
    ("source", "status"),
    [
        (RESOLVER, 7),
        ("/* Build: gcc -O2 -DCODE=9 -o /etc/x repro.c -lresolv */\nint main(void) { return CODE; }\n", 9),
        ("#!/bin/sh\r\nexit 5\r\n", 5),
        ("\ufeff#!/bin/sh\nexit 6\n", 6),
    ],
)
async def test_libraries_flags_and_scripts(ran, source, status):
    assert await ran(source.encode()) == (True, status)


@pytest.mark.parametrize(
    ("head", "bits"),
    [
        ("#include <sys/syscall.h>\n#undef __NR_mmap\n#define __NR_mmap __NR_mmap2\nlong n = __NR_mmap;\n", 1),
        ("// gcc -m32\n", 1),
        ("#ifdef __NR_mmap2\nlong n = __NR_mmap2;\n#else\nlong n;\n#endif\n", 2),
    ],
)
async def test_a_program_for_32_bits_is_compiled_so(tmp_path, head, bits):
    files = await guest_files(Storage(tmp_path), "reproducer", examine("reproducer", (head + SIZES).encode()))
    assert files["reproducer"][4] == bits


async def test_a_static_program_counts_as_started_only_if_the_kernel_loads_it(ran, tmp_path):
    program = compiled(tmp_path, "-static")
    assert await ran(program) == (True, 8)
    assert await ran(b"#!/no/such/sh\n") == (False, 127)
    assert examine("reproducer", compiled(tmp_path, "-static", "-m32")).is_32_bit
    without_sections = program[:40] + bytes(8) + program[48:58] + bytes(6) + program[64:]
    assert examine("reproducer", without_sections).kind == "binary"


def test_a_program_that_cannot_run_in_the_guest_is_refused(tmp_path):
    dynamic = compiled(tmp_path)
    with pytest.raises(BadInput, match="link it with -static"):
        examine("reproducer", dynamic)
    with pytest.raises(BadInput, match="another processor"):
        examine("reproducer", dynamic[:18] + b"\xf3\0" + dynamic[20:])
    with pytest.raises(BadInput, match="python3; the built-in guest has only shells"):
        commands_for([examine("reproducer", b"#!/usr/bin/python3\n")])


def test_a_script_brings_its_shell_and_its_commands():
    script = b"#!/usr/bin/env bash\n# not gcc\nsudo modprobe loop\n/sbin/mke2fs disk && cat /etc/passwd\n"
    assert set(commands_for([examine("reproducer", script)])) == {
        *("usr/bin/env", "usr/bin/bash", "sbin/mke2fs", "usr/bin/cat")
    }


async def test_headers_beside_a_program_go_with_it(ran, tmp_path):
    files = {
        "bug/repro.c": '#include "a.h"\n#include "sub/b.h"\n#include "stdio.h"\nint main(void) { return a + b; }\n',
        "bug/a.h": '#pragma once\n#include "sub/b.h"\nint a = 3;\n',
        "bug/sub/b.h": '#ifndef B\n#define B\n#include "../a.h"\nint b = 4;\n#endif\n',
    }
    write_tree(tmp_path, files)
    source = with_local_headers(tmp_path / "bug/repro.c", lambda path: path.read_bytes())
    assert await ran(source) == (True, 7)
    with pytest.raises(BadInput, match=r"repro\.c:4:"):
        await ran(source.replace(b"a + b", b"missing"))


def test_a_program_takes_no_other_file_along(tmp_path):
    source = f'#include "../key.h"\n#include "{tmp_path}/key.h"\n#include ".env"\n#include "link.h"\n'
    write_tree(tmp_path, {"bug/repro.c": source, "key.h": "secret", "bug/.env": "secret"})
    (tmp_path / "bug/link.h").symlink_to(".env")
    assert with_local_headers(tmp_path / "bug/repro.c", lambda path: path.read_bytes()).decode() == source
