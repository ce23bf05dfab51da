"""Patch mails, as the real `git am` takes them. The jobs are made up; their trees and histories are real."""

import email
import email.policy
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from kfc.mail import message, recipients
from kfc.mail.composing import compose
from kfc.mail.prose import formatted
from kfc_bench import planted
from kfc_bench.planted.tree import planted_files
from kfc_schemas import events as ev
from kfc_schemas.errors import BadInput
from kfc_schemas.evidence import KernelEvidence, Run
from kfc_schemas.job import Job, Submission
from kfc_schemas.spec import Repair, Validate
from kfc_schemas.values import Verdict
from kfc_workspace.trees import TreeStore
from tests.agent.world import BASELINE, EVIDENCE
from tests.support import lab
from tests.support.memory import MemoryBlobs, submission
from tests.support.trees import commit, git, read_tree, write_tree

pytestmark = pytest.mark.timeout(300)

FILES = {"fs/foo.c": "int a;\nint b;\n"}
FIX = b"--- a/fs/foo.c\n+++ b/fs/foo.c\n@@ -1,2 +1,2 @@\n int a;\n-int b;\n+long b;\n"
REPORT = b"""\
BUG: KASAN: use-after-free in foo_read+0x10/0x80 fs/foo.c:2
Read of size 4 at addr ffff888003a1c000 by task repro/7

Call Trace:
 <TASK>
 dump_stack_lvl+0x1/0x2 lib/dump_stack.c:106
 kasan_report+0x1/0x2 mm/kasan/report.c:495
 foo_read+0x10/0x80 fs/foo.c:2
 ? stale_frame+0x1/0x2
 vfs_read+0x1/0x2 fs/read_write.c:468
 do_syscall_64+0x1/0x2 arch/x86/entry/common.c:80
 </TASK>

Freed by task 7:
 kfree+0x1/0x2 mm/slab_common.c:1007
 foo_release+0x1/0x2 fs/foo.c:1
==================================================================
"""
SYZBOT_MAIL = b"""\
From: syzbot <syzbot+0123456789abcdef0123@syzkaller.appspotmail.com>
Subject: [syzbot] KASAN: use-after-free Read in foo_read
Content-Transfer-Encoding: quoted-printable

dashboard link: https://syzkaller.appspot.com/bug?extid=3D0123456789abcdef0123
Reported-by: syzbot+0123456789abcdef0123@syzkaller.=
appspotmail.com
"""


class Mailed:
    def __init__(self, data):
        self.data = data
        self.parsed = email.message_from_bytes(data, policy=email.policy.default)
        self.text = self.parsed.get_payload(decode=True).decode(errors="replace")
        self.message, _, rest = f"\n{self.text}".partition("\n---\n")
        self.notes = " ".join(rest.partition("\ndiff --git")[0].split())

    def applied(self, repository):
        """The commit's subject and body."""
        git(repository, "am", stdin=self.data)
        return git(repository, "log", "-1", "--format=%s"), git(repository, "log", "-1", "--format=%b")


@pytest.fixture
def mailed(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    for name in ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL"):
        monkeypatch.delenv(name, raising=False)

    async def mailed(tree, diff=FIX, subject="foo: widen b", explanation="It overflowed.", own=False, **outcome):
        store, blobs = TreeStore(tmp_path / "cache"), MemoryBlobs()
        title, seen = outcome.pop("crash", (BASELINE.title, REPORT))
        source, patch = await store.snapshot(str(tree)), blobs.add(diff)
        task = Validate(patch=patch) if own else Repair(model="some-model")
        spec = submission(blobs, source=source, task=task, report=blobs.add(outcome.pop("report", REPORT)))
        evidence = KernelEvidence(runs=(Run(outcome="clean", seconds=2),), run_seconds=2)
        chosen = Submission(
            ev.PatchSubmitted(attempt=1, round=1, diff=patch, subject=subject, explanation=explanation),
            ev.ValidationDone(
                attempt=1,
                round=1,
                reason="3 of 3 runs clean",
                evidence=evidence,
                **{"verdict": Verdict.FIXED} | outcome,
            ),
        )
        baseline = replace(BASELINE, title=title, evidence=replace(EVIDENCE, report=blobs.add(seen)))
        job = Job("job1", spec, 0, 1, 1, 1.7e9, baseline=baseline)
        scratch = tmp_path / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        draft = await compose(job, chosen, diff, await store.open(source), blobs, scratch)
        return Mailed(draft.data)

    return mailed


@pytest.fixture
def tree(tmp_path):
    commit(tmp_path / "tree", FILES, "foo: add the driver")
    return tmp_path / "tree"


def files_of(folder):
    return {name: data for name, data in read_tree(folder).items() if not name.startswith(".git/")}


LONG = "".join(f"line {number}\n" for number in range(30))
CHANGES = {
    "CRLF and no final newline": ({"a": "a\r\nb\r\nc", "b": "x\n"}, {"a": "a\r\nB \r\nc", "b": "x\r"}),
    "UTF-8": ({"é ü.c": "å\n"}, {"é ü.c": "ø = 1 \n-- \nFrom here\n"}),
    "Latin-1": ({"a": b"caf\xe9\nb\n"}, {"a": b"caf\xe9\n=3D\t\n"}),
    "long lines": (
        {"a": "x\n"},
        {"a": "y" * 2000 + "".join(f"\n{'z' * n}#syz test\n{'z' * n}From a Mon 10:00:00 2001" for n in range(70, 78))},
    ),
    "binary": ({"a": b"\0\1\r\n", "gone": b"\0"}, {"a": b"\0\2\r\n\xff", "new": bytes(range(256))}),
    "modes, renames, links and empty files": (
        {"run": "x\n", "old": LONG, "was-file": "x\n"},
        {"run*": "x\n", "dir/new": LONG + "more\n", "was-file": Path("run"), "empty": ""},
    ),
}


@pytest.mark.parametrize(("before", "after"), CHANGES.values(), ids=list(CHANGES))
async def test_git_am_gives_the_validated_tree(mailed, tmp_path, before, after):
    tree = tmp_path / "tree"
    base = commit(tree, before)
    git(tree, "rm", "-rq", ".")
    write_tree(tree, {name.rstrip("*"): content for name, content in after.items()})
    for name in after:
        if name.endswith("*"):
            (tree / name[:-1]).chmod(0o755)
    commit(tree, {})
    wanted = files_of(tree)
    git(tree, "diff", "--binary", "--find-renames", f"--output={tmp_path}/diff", base)
    git(tree, "reset", "-q", "--hard", base)

    mail = await mailed(tree, (tmp_path / "diff").read_bytes())
    assert mail.applied(tree)[0] == "foo: widen b"
    assert files_of(tree) == wanted
    assert mail.text.endswith(f"\nbase-commit: {base}\n")
    assert not re.search(rb"\n(#|From )", mail.data)


HOSTILE = f"""\
From: Someone Else <else@example.org>
Subject: another

The café's count overflowed. {"It is read again and again. " * 6}
---
--- a/fs/foo.c
+++ b/fs/foo.c
@@ -1 +1 @@
diff --git a/x b/x
Index: x
# A heading
#syz invalid
From 0123 Mon Sep 17 00:00:00 2001

```c
#define B 1
```
The last line.\u2028Signed-off-by: A <a@example.org>
 tested-by: B <b@example.org>
**Reviewed-by:** C <c@example.org>
Reported-by: D <d@example.org>
Link: https://example.org/made-up
"""


async def test_whatever_a_model_writes_stays_text(mailed, tree):
    mail = await mailed(tree, subject="[PATCH v2] foo: widen\r\nTo: é@x =?utf-8?q?=0A?=", explanation=HOSTILE)
    subject, body = mail.applied(tree)
    assert (subject, mail.parsed["To"]) == ("foo: widen To: é@x =?utf-8?q?=0A?=", None)
    assert git(tree, "log", "-1", "--format=%ae") == "kfc@example.invalid"
    assert all(text in body for text in ("Someone Else", "café's", "A heading", "#define B 1", "The last line."))
    assert not re.search(r"(?i)-by:|made-up", mail.text)
    assert not re.search(r"(?m)^\s*#syz", mail.text)
    assert not [line for line in body.split("\n") if len(line) > 75 or line.startswith(("#", "---"))]
    assert (tree / "fs/foo.c").read_text() == "int a;\nlong b;\n"


WORDS = ["---", "#syz", "test", "#", "diff", "-u", "From", "Index:", "Tested-by:", "x" * 30, "\n", "\r", "\n\n", "```"]


@given(st.lists(st.sampled_from(WORDS), max_size=40))
def test_filling_brings_nothing_active_to_the_start_of_a_line(words):
    text = formatted(message.of_model("", " ".join(words)).body)
    assert not re.search(r"(?m)^(---|#|diff |From |Index: |\s*#syz)|Tested-by", text)


async def test_a_kernel_mail_has_all_its_parts(mailed, tree, monkeypatch):
    script = """
        print "Jörg Doe <doe\\@example.org> (maintainer:FOO (BAR))\\n", 'foo@example.org (open list:FOO)', "\\n";
        print "leak\\@example.org\\n" if $ENV{KFC_MAIL_FROM} or -e "HOME" or open(my $file, ">", "written");
        open(my $patch, "<", $ARGV[-1]); exit not grep m{^\\+\\+\\+ b/fs/foo.c}, <$patch>;
    """
    first = git(tree, "rev-parse", "HEAD")
    base = commit(tree, {"scripts/get_maintainer.pl": script.replace("HOME", str(tree))})
    git(tree, "remote", "add", "origin", "https://me:secret@example.org/linux.git")
    monkeypatch.setenv("KFC_MAIL_FROM", '"Roe, Zoë" <zoe@example.org>')
    monkeypatch.setenv("KFC_MAIL_ASSISTED_BY", "1")
    explanation = f'It overflowed.\n\nFixes: {first[:8]} ("Foo: add\nthe driver")'
    mail = await mailed(tree, subject="widen b.", explanation=explanation, report=SYZBOT_MAIL)

    syzbot = "syzbot+0123456789abcdef0123@syzkaller.appspotmail.com"
    assert (mail.parsed["To"], mail.parsed["Cc"]) == ("Jörg Doe <doe@example.org>", f"foo@example.org, {syzbot}")
    assert mail.parsed["Subject"] == "[PATCH] foo: widen b"
    assert mail.applied(tree)[1].split("\n") == [
        *("It overflowed.", "", "The crash, trimmed:", "", "  BUG: KASAN: use-after-free in foo_read"),
        *("  Read of size 4 at addr 0xffff888003a1c000", ""),
        *("  Call Trace:", "   foo_read fs/foo.c:2", "   vfs_read fs/read_write.c:468", ""),
        *("  Freed by task 7:", "   foo_release fs/foo.c:1", ""),
        f'Fixes: {first[:12]} ("foo: add the driver")',
        f"Reported-by: {syzbot}",
        "Closes: https://syzkaller.appspot.com/bug?extid=0123456789abcdef0123",
        "Assisted-by: KFC:some-model",
    ]
    assert git(tree, "log", "-1", "--format=%an") == "Roe, Zoë"
    assert all(text in mail.notes for text in ("generated with the tool KFC", "3 of 3 runs clean", "Not tested"))
    assert f"Draft: #syz test: https://example.org/linux.git {base}" in mail.notes


async def test_a_fixes_tag_that_does_not_hold_is_left_out_and_said_so(mailed, tree):
    first = git(tree, "rev-parse", "HEAD")
    later = commit(tree, {"other": "x"}, "later")
    git(tree, "reset", "-q", "--hard", first)
    claims = [f'{later} ("later")', f'{first} ("net: something else")', "deadbeefdead", "HEAD"]
    mail = await mailed(tree, explanation="\n".join(f"Fixes: {claim}" for claim in claims))
    assert "Fixes:" not in mail.text
    assert mail.notes.count("A Fixes tag was left out") == len(claims)


async def test_a_tree_without_git_gets_no_base_and_no_fixes_tag(mailed, tmp_path):
    tree = write_tree(tmp_path / "tree", FILES | {"scripts/get_maintainer.pl": "die 'broken'"})
    mail = await mailed(tree, subject="word " * 30, explanation='Fixes: 0123456789ab ("x")')
    assert not re.search("base-commit|Fixes:|Assisted-by", mail.text)
    assert all(text in mail.notes for text in ("no git history", "No recipients", "broken"))
    assert "syz" not in mail.text
    commit(tree, {})
    subject, body = mail.applied(tree)
    assert (subject[:9], len(subject) <= 75, body.count("word")) == ("foo: word", True, 30)


async def test_a_folder_of_a_repository_is_patched_by_its_path_there(mailed, tmp_path):
    commit(tmp_path / "top", {"linux/fs/foo.c": FILES["fs/foo.c"]})
    (await mailed(tmp_path / "top/linux")).applied(tmp_path / "top/linux")
    assert "long b" in (tmp_path / "top/linux/fs/foo.c").read_text()


async def test_a_patch_on_uncommitted_work_names_no_base(mailed, tree):
    write_tree(tree, {"fs/foo.c": "int mine;\nint a;\nint b;\n"})
    mail = await mailed(tree, FIX.replace(b"-1,2 +1,2", b"-2,2 +2,2"))
    assert ("base-commit" in mail.text, "uncommitted changes" in mail.notes) == (False, True)


CAUTIONS = [
    ({"verdict": Verdict.SAME_CRASH}, "[RFC PATCH NOT PROVEN]", "NOT PROVEN"),
    ({"verdict": Verdict.INCONCLUSIVE, "best_possible": True}, "[RFC PATCH NOT PROVEN]", "NOT PROVEN"),
    ({"flags": ("deleted-free: fs/foo.c\n#syz fix: x",)}, "[RFC PATCH]", "FLAGGED"),
    ({"remarks": ("checkpatch: trailing space",)}, "[PATCH]", "Left to tidy: - checkpatch"),
]


@pytest.mark.parametrize(("outcome", "tag", "opening"), CAUTIONS)
async def test_doubts_come_first(mailed, tree, outcome, tag, opening):
    mail = await mailed(tree, **outcome)
    assert (mail.parsed["Subject"], mail.notes.startswith(opening)) == (f"{tag} foo: widen b", True)
    assert "\n#" not in mail.text


OWN = """\
From 0123456789012345678901234567890123456789 Mon Sep 17 00:00:00 2001
From: Zoë Roe <zoe@example.org>
Subject: [PATCH] foo: widen
 b

It overflowed in the café.

Signed-off-by: Zoë Roe <zoe@example.org>
---
 fs/foo.c | 2 +-

"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
async def test_a_users_own_mail_keeps_its_author_and_tags(mailed, tree, encoding, newline):
    mail = await mailed(tree, (OWN + FIX.decode()).replace("\n", newline).encode(encoding), own=True)
    assert mail.applied(tree) == ("foo: widen b", "It overflowed in the café.\n\n" + OWN.split("\n")[7])
    assert (git(tree, "log", "-1", "--format=%an"), "generated" in mail.notes) == ("Zoë Roe", False)


async def test_a_bare_diff_is_named_after_the_crash(mailed, tree):
    mail = await mailed(tree, FIX.replace(b"a/fs", b"fs").replace(b"b/fs", b"fs"), own=True)
    assert mail.applied(tree)[0] == "foo: fix use-after-free Read in foo_read"
    assert "No root cause" in mail.notes


async def test_a_patch_that_does_not_apply_gets_no_mail(mailed, tree):
    with pytest.raises(BadInput, match="does not apply"):
        await mailed(tree, FIX.replace(b"int a", b"int c"), own=True)


SUBJECTS = {
    "kernel/futex/waitwake.c": "futex: ",
    "net/core/sock.c": "sock: ",
    "drivers/net/tun.c": "tun: ",
    "fs/pipe.c": "pipe: ",
}


def test_a_subject_names_the_subsystem_and_ends_with_a_whole_clause():
    assert {path: message.prefixed("", [], path) for path in SUBJECTS} == SUBJECTS
    whole = "locks: fix sleeping function called from invalid context"
    assert message.shortened(f"{whole} in locks_alloc_lock") == whole


async def test_a_users_own_tree_and_version_stay_in_the_subject(mailed, tree):
    mail = await mailed(tree, OWN.replace("[PATCH]", "[RFC PATCH net-next v2 1/1]").encode() + FIX, own=True)
    assert mail.parsed["Subject"] == "[PATCH net-next v2] foo: widen b"


@pytest.fixture(scope="module")
def linux(tmp_path_factory):
    """What a mail needs of the suite's kernel. Its scripts take a folder for a kernel by the names at its top."""
    whole, folder = lab.lab().tree, tmp_path_factory.mktemp("linux")
    scripts = ("checkpatch.pl", "get_maintainer.pl", "spelling.txt", "const_structs.checkpatch")
    fixed = {edit.path for bug in planted.bugs() for edit in bug.edits("fix")}
    top = ("COPYING", "CREDITS", "Kbuild", "MAINTAINERS", "Makefile", "README")
    files = {path: (whole / path).read_bytes() for path in (*top, *fixed, *(f"scripts/{name}" for name in scripts))}
    marks = {f"{each.name}/.keep": "" for each in whole.iterdir() if each.is_dir()}
    commit(folder, files | marks | planted_files(whole))
    return folder


TREES = {
    "net/ipv4/tcp.c": "net",
    "drivers/net/tun.c": "net",
    "drivers/net/usb/pegasus.c": "net",
    "kernel/bpf/verifier.c": "bpf",
    "net/netfilter/core.c": "nf",
    "net/xfrm/xfrm_state.c": "ipsec",
    "drivers/net/wireless/intel/iwlwifi/iwl-io.c": "wireless",
    "net/sunrpc/clnt.c": "",
    "fs/pipe.c": "",
}


@pytest.mark.timeout(lab.KERNEL_TIMEOUT)
async def test_maintainers_says_which_tree_takes_a_fix(linux, tmp_path):
    async def tree_of(path):
        (tmp_path / "diff").write_text(f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-a\n+b\n")
        return (await recipients.find(linux, tmp_path / "diff")).tree

    assert {path: await tree_of(path) for path in TREES} == TREES


OF_EACH_KIND = {
    "ip-options-invalid": ("[PATCH net]", "The leak", "unreferenced object 0xffff888003c70080 (size 64):"),
    "unix-autobind-count": ("[PATCH net]", "The warning", "refcount_t: underflow; use-after-free."),
    "pipe-resize-busy": ("[PATCH]", "The crash", "Freed by task 35:\n   pipe_resize_ring"),
    "inotify-name-end": ("[PATCH]", "The crash", "Call Trace:\n   strcmp"),
    "keys-read-revoked": ("[PATCH]", "The crash", "BUG: KASAN: null-ptr-deref in user_read\n"),
    "epoll-fdinfo-order": ("[PATCH]", "The warning", "(epmutex){+.+.}-{3:3}, at: ep_show_fdinfo"),
    "flock-late-allocation": (
        "[PATCH]",
        "The crash",
        "kmem_cache_zalloc include/linux/slab.h:689\n   locks_alloc_lock",
    ),
    "cgroup-thaw-twice": ("[PATCH]", "The warning", "WARNING: at kernel/cgroup/freezer.c:307 cgroup_freeze"),
    "futex-wake-op-shift": ("[PATCH]", "The warning", "shift-out-of-bounds in kernel/futex/waitwake.c:207"),
    "tmpfs-fallocate-locked": ("[PATCH]", "The hang", "shmem_get_folio_gfp"),
}
MACHINERY = re.compile(r"kmemleak_|slab_|kmalloc\w* |kfree|lockdep\.c|__schedule|might_|__se_sys|\+0x|syz")


@pytest.mark.timeout(lab.KERNEL_TIMEOUT)
@pytest.mark.parametrize("name", OF_EACH_KIND)
async def test_a_mail_of_each_kind_of_bug_satisfies_checkpatch_and_git(mailed, linux, tmp_path, name):
    bug = next(bug for bug in planted.bugs() if bug.name == name)
    tree = shutil.copytree(linux, tmp_path / "linux")
    crash = (bug.title, (bug.folder / "report.txt").read_bytes())
    mail = await mailed(tree, bug.patch(tree, "fix"), message.subject_for(bug.title), bug.cause, crash=crash)
    tag, opening, quoted = OF_EACH_KIND[name]
    assert mail.parsed["Subject"].startswith(f"{tag} ")
    assert f"{opening}, trimmed:" in mail.message and quoted in mail.message
    assert not MACHINERY.search(f"{mail.message} {mail.notes}")
    argv = ["perl", "scripts/checkpatch.pl", "--no-signoff", "-"]
    checked = subprocess.run(argv, cwd=tree, input=mail.data, capture_output=True, check=False)
    assert checked.returncode == 0, checked.stdout.decode()
    assert quoted in mail.applied(tree)[1]


async def test_a_leak_keeps_its_object_behind_a_fuzzers_heading(mailed, tree):
    report = b"BUG: memory leak\n" + (planted.bugs()[0].folder.parent / "msg-last-segment/report.txt").read_bytes()
    mail = await mailed(tree, crash=("memory leak in load_msg", report))
    assert "(size 192):\n\n  backtrace:\n   alloc_msg ipc/msgutil.c" in mail.message
