"""What a job needs from a syzbot bug: its tree, config, reproducer and report."""

import re
from dataclasses import dataclass, replace

from kfc_schemas.errors import BadInput
from kfc_scraper.links import MAINLINE, repository_of
from kfc_scraper.settings import PUBLIC
from kfc_scraper.syzbot import Bug, Crash
from kfc_scraper.syzbot_mail import Announcement, can_run, is_x86
from kfc_scraper.web import GIT_REFS, ChangedFormat, Web

_TREES = f"{PUBLIC['git']}/pub/scm/linux/kernel/git"
_ALIASES = {
    "upstream": MAINLINE,
    "linux-next": f"{_TREES}/next/linux-next.git",
    "net": f"{_TREES}/netdev/net.git",
    "net-next": f"{_TREES}/netdev/net-next.git",
    "bpf": f"{_TREES}/bpf/bpf.git",
    "bpf-next": f"{_TREES}/bpf/bpf-next.git",
}
_ARCHITECTURE = re.compile(r"^CONFIG_(ARM64|ARM|RISCV|S390|PPC|X86_32)=y$", re.M)
# The way in from a 32-bit program, and that program's code segment.
_32_BIT_CALL = re.compile(r"\b(?:do_fast_syscall_32|entry_SYSENTER_compat)|RIP: 0023:")
_64_BIT_CALL = re.compile(r"\bentry_SYSCALL_64|RIP: 0033:")


class OtherArchitecture(BadInput):
    def __init__(self, *names: str) -> None:
        super().__init__(f"the crash is on {', '.join(sorted(set(names)))}, and KFC's guests are x86-64 and arm64")


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """All of one crash. What syzbot does not have is empty."""

    repository: str
    commit: str
    config_link: str
    repro_link: str
    report_link: str = ""
    report: str = ""
    title: str = ""
    architecture: str = ""
    console_link: str = ""


def listed(crash: Crash, title: str = "") -> Reproduction:
    return Reproduction(
        title=title,
        repository=repository_of(crash.kernel_source_git),
        commit=crash.kernel_source_commit,
        config_link=crash.kernel_config,
        repro_link=crash.c_reproducer,
        report_link=crash.crash_report_link,
        architecture=crash.architecture,
    )


def reproductions(bug: Bug) -> list[Reproduction]:
    """Those with a C reproducer first."""
    crashes = sorted(bug.crashes, key=lambda crash: not crash.c_reproducer)
    return [listed(crash, bug.title) for crash in crashes if crash.kernel_config and crash.kernel_source_commit]


def announced(mail: Announcement) -> Reproduction:
    tree = mail.link("git tree")
    if re.fullmatch(r"linux-\d+\.\d+\.y", tree):
        tree = f"{_TREES}/stable/linux.git"
    return Reproduction(
        repository=_ALIASES.get(tree) or repository_of(tree),
        commit=mail.link("head commit"),
        config_link=mail.link("kernel config"),
        repro_link=mail.link("c reproducer"),
        report=mail.crash,
        architecture=mail.architecture,
        console_link=mail.console_link,
    )


def completed(crash: Reproduction, bug: Bug) -> Reproduction:
    """A mail has a short commit id, which no server can be asked for, and may call its tree by a name."""
    for other in bug.crashes:
        if crash.commit and other.kernel_source_commit.startswith(crash.commit):
            repository = crash.repository if "://" in crash.repository else repository_of(other.kernel_source_git)
            return replace(crash, commit=other.kernel_source_commit, repository=repository or crash.repository)
    return crash


async def first_runnable(web: Web, crashes: list[Reproduction]) -> tuple[Reproduction, str]:
    """The crash and its config. One on x86 is best, a 32-bit program's too, since an arm64 guest is emulated."""
    refused: dict[str, str] = {}
    on_arm64 = None
    for crash in sorted(crashes, key=lambda each: (not each.repro_link, not is_x86(each.architecture))):
        if not crash.config_link or crash.config_link in refused or (refused and not crash.repro_link):
            continue
        if not can_run(crash.architecture):
            refused[crash.config_link] = crash.architecture
            continue
        config = await web.text(crash.config_link)
        if "CONFIG_" not in config:
            raise ChangedFormat(web.resolve(crash.config_link), "it is not a kernel config")
        if not (other := _ARCHITECTURE.search(config)):
            return crash, config
        if other[1] == "ARM64" and not on_arm64:
            on_arm64 = crash, config
        refused[crash.config_link] = other[1].lower()
    if on_arm64:
        return on_arm64
    if refused:
        raise OtherArchitecture(*refused.values())
    raise BadInput("syzbot has no crash of this bug with a config and a commit")


async def report_of(web: Web, crash: Reproduction) -> str:
    return await web.text(crash.report_link) if crash.report_link else crash.report


def marked(program: str, crash: Reproduction, report: str) -> str:
    """The C reproducer, such that the validator can tell whether it is for 32-bit x86."""
    shows_32_bits = _32_BIT_CALL.search(report) and not _64_BIT_CALL.search(report)
    is_32_bit = crash.architecture.endswith("386") if crash.architecture else shows_32_bits
    return f"// gcc -m32\n{program}" if is_32_bit and program.strip() and "__NR_mmap2" not in program else program


def commit_of(crash: Reproduction) -> str:
    if not re.fullmatch(r"[0-9a-f]{7,40}", crash.commit):
        raise BadInput(f"syzbot names no commit for this crash, but {crash.commit!r:.60}")
    return crash.commit


async def git_url(web: Web, repository: str) -> str:
    """Git follows a server's first redirect wherever it leads, so it gets the URL that the redirects end at."""
    if not repository:
        raise BadInput("syzbot names no tree for this crash; give a clone of it with --clone")
    if "://" not in repository:
        raise BadInput(f"syzbot does not say where the tree {repository} is; give a clone of it with --clone")
    page = await web.page(re.sub("^git://", "https://", repository) + GIT_REFS, {"Git-Protocol": "version=2"})
    return page.url.partition("/info/refs")[0]
