"""Reports, patches and mails of our own, in the layouts that the sites use."""

EXTID = "0123456789abcdef0123"
COMMIT = "ab" * 20
CAUSE = "cd" * 20
BISECTED = (
    f"commit {CAUSE}\nAuthor: Dev <dev@example.org>\nDate:   Mon Jan 2 15:04:05 2023 -0700\n\n    foo: put early\n"
)
SYZBOT = f"syzbot <syzbot+{EXTID}@syzkaller.appspotmail.com>"
DIFF = """\
diff --git a/fs/foo.c b/fs/foo.c
index 1111111..2222222 100644
--- a/fs/foo.c
+++ b/fs/foo.c
@@ -1,4 +1,4 @@ static int foo_read(void)
 \tint n;
\x20
-\tput(foo);
 \tn = foo->n;
+\tput(foo);
"""


def report(function="foo_read"):
    return f"""\
BUG: KASAN: use-after-free in {function}+0x10/0x80 fs/foo.c:12
Read of size 4 at addr ffff888001234560 by task a.out/77

CPU: 0 PID: 77 Comm: a.out Not tainted 6.1.0 #1
Call Trace:
 dump_stack_lvl+0x44/0x5c lib/dump_stack.c:106
 kasan_report+0xad/0x130 mm/kasan/report.c:495
 {function}+0x10/0x80 fs/foo.c:12
 vfs_read+0x19c/0x6b0 fs/read_write.c:468
 ksys_read+0xc7/0x160 fs/read_write.c:613"""


def title(function="foo_read"):
    return f"KASAN: use-after-free Read in {function}"


def mail(identity, subject, body, *, sender="Dev <dev@example.org>", day=2, answers=None, envelope="mboxrd@z"):
    parent = f"In-Reply-To: <{answers}>\n" if answers else ""
    return (
        f"From {envelope} Thu Jan  1 00:00:00 1970\nFrom: {sender}\nSubject: {subject}\n"
        f"Date: {day} Mar 2024 10:00:00 +0000\nMessage-ID: <{identity}>\n{parent}\n{body}\n\n"
    )


def syzbot_mail(
    *, tree="upstream", commit="1234567890ab", site="https://syzkaller.appspot.com", repro_prefix="", preamble=""
):
    body = f"""\
Hello,

syzbot found the following issue on:

HEAD commit:    {commit} A subject
git tree:       {tree}
kernel config:  {site}/x/.config?x=1
dashboard link: {site}/bug?extid={EXTID}
{repro_prefix}C reproducer:   {site}/x/repro.c?x=1
{preamble}
Reported-by: syzbot+{EXTID}@syzkaller.appspotmail.com

{report()}

---
The footer.
#syz fix: exact-commit-title"""
    return mail("report@example.org", f"[syzbot] [fs?] {title()}", body, sender=SYZBOT, day=1)


OPINION = "The put comes too early.\nFrom here on it is freed."
REPLY = mail(
    "reply@example.org",
    f"Re: [syzbot] [fs?] {title()}",
    "On Fri, 1 Mar 2024, syzbot\n<bot@example.org> wrote:\n"
    + "".join(f"> {line}\n" for line in report().split("\n"))
    + "\nThe put comes too early.\n>From here on it is freed.\n\n-- \nA signature",
    answers="report@example.org",
)
PATCH = mail(
    "patch@example.org",
    "[PATCH v2] foo: put last",
    f"It was freed first.\n\nReported-by: syzbot+{EXTID}@syzkaller.appspotmail.com\n"
    f"---\n fs/foo.c | 2 +-\n\n{DIFF}-- \n2.39",
    day=3,
)
THREAD = PATCH + REPLY + syzbot_mail()
COMMITTED = mail("c@example.org", "foo: put last", f"It was freed first.\n---\n{DIFF}-- \ncgit", day=9, envelope=COMMIT)
