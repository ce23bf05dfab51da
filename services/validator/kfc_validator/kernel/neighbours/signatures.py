"""What the system calls take, and which of them do one another's work."""

import errno
import os
import re
from functools import cache
from pathlib import Path

from kfc_validator.kernel.arches import X86_64, Arch

_RESTARTS = range(512, 517)
MATTERS_OF_TIMING = {errno.EAGAIN, errno.EINTR, errno.ETIMEDOUT, errno.ECHILD, errno.ESRCH, *_RESTARTS}

# A letter for each argument: `f` descriptor, `h` other handle, `c` command or kind, `g` flags, `n` size, `v` value,
# `p` memory that is read, `s` string, `S` path that may be created, and `-` for what is left alone. `>` ends a call
# that returns a descriptor. The C library's functions of these names only pass their arguments on.
_PLAIN = """
read:f-n write:fpn readv:fpn writev:fpn pread64:f-nv pwrite64:fpnv preadv:fpnv pwritev:fpnv open:Sgv> openat:fSgv>
creat:Sv> close:f lseek:fvc ioctl:fcv fcntl:fcv flock:fg fsync:f fdatasync:f ftruncate:fn truncate:sn fallocate:fgvn
dup:f> dup2:ff dup3:ffg pipe:- pipe2:-g poll:pnv splice:fpfpng tee:ffng vmsplice:fpng sendfile:ffpn
copy_file_range:fpfpng readahead:fvn sync_file_range:fvng mmap:-nggfv munmap:-n mprotect:-ng madvise:-nc mremap:-nng-
msync:-ng mlock:-n munlock:-n mincore:-n- remap_file_pages:-nvvg memfd_create:sg> socket:ccc> socketpair:ccc- bind:fpn
connect:fpn listen:fv accept:f--> accept4:f--g> shutdown:fc sendto:fpngpn recvfrom:f-ng-- sendmsg:fpg recvmsg:fpg
sendmmsg:fpng recvmmsg:fpngp setsockopt:fccpn getsockopt:fccpp getsockname:f-p getpeername:f-p mkdir:Sv mkdirat:fSv
rmdir:s unlink:s unlinkat:fsg rename:sS renameat:fsfS link:sS linkat:fsfSg symlink:sS symlinkat:sfS readlink:s-n
readlinkat:fs-n mknod:Svv mknodat:fSvv chmod:sv fchmod:fv chown:svv fchown:fvv getdents64:f-n mount:sSsgs umount2:sg
setxattr:sspng lsetxattr:sspng fsetxattr:fspng getxattr:ss-n fgetxattr:fs-n listxattr:s-n flistxattr:f-n removexattr:ss
fremovexattr:fs epoll_create:v> epoll_create1:g> epoll_ctl:fcfp epoll_wait:f-nv eventfd2:vg> signalfd4:fp-g>
timerfd_create:cg> timerfd_settime:fgp- timerfd_gettime:f- inotify_init:> inotify_init1:g> inotify_add_watch:fsg
inotify_rm_watch:fh fanotify_init:gg> fanotify_mark:fggfs msgget:vg msgsnd:hpng msgrcv:h-nvg msgctl:hcp semget:vng
semop:hpn semtimedop:hpnp semctl:hvcv shmget:vng shmat:h-g shmdt:- shmctl:hcp mq_timedsend:fpnvp mq_timedreceive:f-n-p
prctl:cvvvv unshare:g setns:fg clock_settime:cp adjtimex:p setitimer:cp- setrlimit:cp sched_setscheduler:-cp
sched_setaffinity:-np quotactl:csvp swapon:sg
"""
# These are seen only where the program makes them through syscall().
_RAW = """
futex:pcvvpv add_key:sspnh request_key:sssh keyctl:cvvvv bpf:cpn> perf_event_open:p-vfg> io_uring_setup:np>
io_uring_enter:fnng-- io_uring_register:fcpn io_setup:np io_submit:hnp io_destroy:h timer_create:cp- timer_settime:hgp-
timer_gettime:h- timer_delete:h mq_open:sgvp> mq_notify:fp userfaultfd:g> seccomp:cgp fsopen:sg> fsconfig:fcssv
fsmount:fgg> open_tree:fsg> move_mount:fsfsg openat2:fSpn> renameat2:fsfSg mbind:-ncpng set_mempolicy:cpn
preadv2:fpnv-g pwritev2:fpnv-g fadvise64:fvnc close_range:vvg pidfd_open:-g> ptrace:c-vv eventfd:v> signalfd:fp->
clone:- clone3:- fork: vfork: exit:- exit_group:- kill:-- tkill:-- tgkill:--- reboot:- gettid: getpid: wait4:- execve:-
"""
_UNKNOWN = "vvvv"

_NO_ADDRESS = "xor %r8d, %r8d; xor %r9d, %r9d"
ALIASES = {
    "send": ("sendto", _NO_ADDRESS),
    "recv": ("recvfrom", _NO_ADDRESS),
    "pread": ("pread64", ""),
    "pwrite": ("pwrite64", ""),
    "umount": ("umount2", "xor %esi, %esi"),
    "eventfd": ("eventfd2", ""),
    "signalfd": ("signalfd4", "mov %rdx, %rcx; mov $8, %edx"),
    "fork": ("fork", ""),
}
"""Other functions of the C library: the call that each makes, and how its arguments get there."""


def _table(text: str) -> dict[str, str]:
    return dict(entry.split(":") for entry in text.split())


PLAIN = _table(_PLAIN)
SIGNATURES = PLAIN | _table(_RAW)


def arguments_of(name: str) -> str:
    return SIGNATURES.get(name, _UNKNOWN).removesuffix(">")


def gives_descriptor(name: str) -> bool:
    return SIGNATURES.get(name, "").endswith(">")


@cache
def call_names(arch: Arch = X86_64) -> dict[int, str]:
    """From the headers that reproducers are compiled with."""
    folders = (f"/usr/include/{arch.triplet}", f"/usr/{arch.triplet}/include", "/usr/include")
    headers = (Path(folder, arch.call_header) for folder in folders)
    text = next((header.read_text(encoding="utf-8") for header in headers if header.is_file()), "")
    return {int(number): name for name, number in re.findall(r"#define __NR(?:3264)?_(\w+) (\d+)", text)}


@cache
def call_numbers() -> dict[str, int]:
    return {name: number for number, name in call_names().items()}


# Calls as `plans.inserted` reads them. `fd` is the descriptor in question, `a1` the call's second argument, `last` what
# the inserted call before returned, a quoted word a string of up to eight bytes, and the other words are things in the
# scratch memory of `guest/vary.c`.
_WRITES = (
    "write fd a1 a2",
    "writev fd iovec 1",
    "pwrite64 fd a1 a2 0",
    "pwrite64 fd a1 a2 4095",
    "sendmsg fd message 0",
    "sendmsg fd message 0x8000",
    "sendmsg fd message 1",
    "pipe2 ends 0; write end1 a1 a2; splice end0 0 fd 0 a2 0",
)
_READS = (
    "read fd a1 a2",
    "readv fd iovec 1",
    "pread64 fd a1 a2 0",
    "pread64 fd a1 a2 1",
    "recvmsg fd message 0",
    "recvmsg fd message 2",
    "recvmsg fd message 0x2000",
    "pipe2 ends 0; splice fd 0 end1 0 a2 0",
    "pipe2 ends 0; tee fd end1 a2 0",
    "pipe2 ends 0; sendfile end1 fd 0 a2",
)
SIBLINGS = {
    **dict.fromkeys(("write", "pwrite64", "sendto"), _WRITES),
    **dict.fromkeys(("read", "pread64", "recvfrom"), _READS),
    "sendmsg": ("sendmmsg fd a1 1 a2",),
    "recvmsg": ("recvmmsg fd a1 1 a2 0",),
    "close": ("dup2 0 fd", "shutdown fd 2"),
    "bind": ("connect fd a1 a2", "sendto fd zeros 1 0 a1 a2"),
    "connect": ("bind fd a1 a2", "sendto fd zeros 1 0 a1 a2", "sendto fd zeros 1 0x20000000 a1 a2"),
    "setsockopt": ("getsockopt fd a1 a2 zeros length",),
    "getsockopt": ("setsockopt fd a1 a2 a3 4",),
    "ftruncate": ("fallocate fd 0 0 a1", "fallocate fd 3 a1 0x100000", "pwrite64 fd zeros 1 a1"),
    "fallocate": ("ftruncate fd a3", "pwrite64 fd zeros 1 a2"),
    "munmap": ("madvise a0 a1 4", "mremap a0 a1 4096 0", "mmap a0 a1 3 0x32 -1 0"),
    "unlink": ("rename a0 name", "creat name 0o600; rename name a0", "truncate a0 0"),
    "rmdir": ("rename a0 name",),
    "rename": ("link a0 a1", "renameat2 -100 a0 -100 a1 2"),
    "readlink": ("open a0 0", "stat a0 zeros"),
    "getxattr": ("listxattr a0 a2 a3", "removexattr a0 a1"),
    "fgetxattr": ("flistxattr fd a2 a3", "fremovexattr fd a1"),
    "setxattr": ("removexattr a0 a1",),
    "fsetxattr": ("fremovexattr fd a1",),
    "flock": ("fcntl fd 6 zeros", "fcntl fd 37 zeros", "fcntl fd 1024 0"),
    "semop": ("semtimedop a0 a1 a2 zeros",),
    "msgsnd": ("msgsnd a0 a1 a2 a3; msgrcv a0 a1 a2 0 0x800", "msgsnd a0 a1 a2 a3; msgrcv a0 a1 1 0 0x1800"),
    "timer_settime": ("timer_gettime a0 zeros", "timer_getoverrun a0", "timer_delete a0"),
    "timerfd_settime": ("timerfd_gettime fd zeros",),
    "clock_settime": ("settimeofday a1 0",),
}
"""What can stand in a call's place."""

USES = (
    "read fd zeros 64",
    "write fd zeros 8",
    "poll polled 1 0",
    "close fd",
    "ioctl fd 0x541B zeros",
    "open path 0; read last zeros 4096",
    "mmap 0 4096 3 0x8001 fd 0",
    "dup fd; close last",
    "dup fd",
    "epoll_create1 0; epoll_ctl last 1 fd polled",
    "lseek fd 0 0",
    "lseek fd 0 2",
    "fsync fd",
    "ftruncate fd 0",
    "fstat fd zeros",
    "shutdown fd 2",
    "listen fd 1",
    "connect fd zeros 16",
    "getsockname fd zeros length",
    "getpeername fd zeros length",
)
"""What can be done to any descriptor."""

MODES = tuple(f"fcntl fd 4 {flag:#x}" for flag in (os.O_NONBLOCK, os.O_APPEND, os.O_ASYNC, os.O_DIRECT))
"""What makes later calls on a descriptor take another path."""
SOCKET_MODES = tuple(f"setsockopt fd 1 {option} length 4" for option in (2, 6, 7, 8, 9, 10, 15, 16, 18, 29, 42, 60))
OTHER_FILES = (
    *(
        f"{opening}; dup2 last fd"
        for opening in (
            'open "/dev/shm" 0x410002 0o600',
            'open "/" 0x410002 0o600',
            'open "/" 0',
            "memfd_create name 2",
            "eventfd2 1 0x800",
            "socket 1 0x801 0",
            "socket 2 0x802 0",
        )
    ),
    *(f"pipe2 ends 0x800; dup2 end{end} fd" for end in range(2)),
)
"""What may come to stand behind a new descriptor."""
OTHER_MEMORY = (
    'open "/" 0x410002 0o600; mmap fd a1 a2 0x11 last 0',
    'open "/" 0x410002 0o600; mmap fd a1 a2 0x12 last 0',
    'open "/dev/shm" 0x410002 0o600; mmap fd a1 a2 0x11 last 0',
    "mmap fd a1 a2 0x31 -1 0",
    "mmap fd a1 a2 0x8032 -1 0",
    "mprotect fd 4096 0",
    "munmap fd 4096",
    "mlock fd 4096",
)
"""The same for a new mapping, whose address is `fd`."""
CONTEXTS = ("setresuid 65534 65534 65534", "unshare 0x10000000", "unshare 0x08020400")
"""Who makes the calls that follow."""
SOCKET_CALLS = ("bind", "connect", "listen", "sendto", "sendmsg", "sendmmsg", "recvfrom", "recvmsg", "setsockopt")


def error_name(number: int) -> str:
    return "EOPNOTSUPP" if number == errno.EOPNOTSUPP else errno.errorcode.get(number, f"error {number}")
