from itertools import count

import pytest

from kfc_schemas.background import Cause
from kfc_scraper import background
from kfc_scraper.reproduction import Reproduction, marked
from kfc_scraper.syzbot import Bug
from kfc_scraper.syzbot_mail import best_announcement, mails_in
from tests.scraper import samples
from tests.scraper.samples import BISECTED, CAUSE, SYZBOT, mail, syzbot_mail


def found_in(text, bug=None):
    findings = background.findings(bug, mails_in(text.encode()), "")
    messages = findings.background.discussion if findings.background else ()
    return findings.background, [findings.contents[message.text].decode() for message in messages]


def test_the_discussion_is_what_people_wrote_and_what_syzbot_tested():
    result = "syzbot has tested the proposed patch but the reproducer is still triggering an issue:\nWARNING in foo"
    tested = mail("t@example.org", "Re: foo", f"Hello,\n\n{result}\n\n{samples.report()}", sender=SYZBOT, day=4)
    found, (opinion, patch, test) = found_in(tested + samples.THREAD + samples.REPLY)
    assert (opinion, test) == (samples.OPINION, result)
    assert patch.startswith("Subject: [PATCH v2] foo: put last\n\nIt was freed first.")
    assert patch.endswith(samples.DIFF.strip())
    assert [(each.author, each.date[:10]) for each in found.discussion[::2]] == [
        ("Dev", "2024-03-02"),
        ("syzbot", "2024-03-04"),
    ]
    assert found_in(syzbot_mail()) == (None, [])


def test_a_long_thread_keeps_its_start_and_its_end():
    days = count(1)
    _, texts = found_in("".join(mail(f"{n}@x", "Re: foo", f"{n} " * 5000, day=next(days)) for n in range(30)))
    assert [int(text.split()[0]) for text in texts] == [*range(12), *range(18, 30)]
    assert max(map(len, texts)) < background.MESSAGE_CHARS + 100


MAILED = Cause(commit=CAUSE, subject="foo: put early", date="2023-01-02T22:04:05Z")
BISECTIONS = {
    "in the report": (syzbot_mail(preamble=f"The issue was bisected to:\n\n{BISECTED}"), MAILED),
    "in a later mail": (mail("b@x", "Re: a", f"syzbot has bisected this bug to:\n\n{BISECTED}", sender=SYZBOT), MAILED),
    "for the fix": (
        mail("b@x", "Re: a", f"syzbot suspects this issue was fixed by commit:\n\n{BISECTED}", sender=SYZBOT),
        None,
    ),
    "inconclusive": (
        syzbot_mail(preamble=f"Bisection is inconclusive: the first bad commit could be any of:\n\n{BISECTED}"),
        None,
    ),
}


@pytest.mark.parametrize(("text", "cause"), BISECTIONS.values(), ids=list(BISECTIONS))
def test_a_mail_names_the_bisected_commit(text, cause):
    found, _ = found_in(text)
    assert (found and found.cause) == cause


@pytest.mark.parametrize(("commit", "date"), [(CAUSE, MAILED.date), ("ef" * 20, "")])
def test_the_dashboards_commit_wins_and_takes_its_date_from_a_mail(commit, date):
    bug = Bug.model_validate({"version": 1, "id": "a", "title": "a", "cause-commit": {"title": "b", "hash": commit}})
    assert found_in(BISECTIONS["in the report"][0], bug)[0].cause == Cause(commit=commit, subject="b", date=date)


PROGRAMS = {
    "named by syzbot": ("i386", "", "int main;", True),
    "shown by the report": ("", " do_fast_syscall_32+0x1/0x2\nRIP: 0023:0xf7f00579", "int main;", True),
    "plain from the program": ("i386", "", "#define __NR_mmap __NR_mmap2", False),
    "a 64-bit program's 32-bit call": ("", " do_fast_syscall_32+0x1/0x2\nRIP: 0033:0x401000", "int main;", False),
    "named as 64-bit": ("amd64", "RIP: 0023:0xf7f00579", "int main;", False),
    "no program": ("i386", "", "", False),
}


@pytest.mark.parametrize(("architecture", "report", "program", "is_marked"), PROGRAMS.values(), ids=list(PROGRAMS))
def test_a_32_bit_reproducer_says_so(architecture, report, program, is_marked):
    crash = Reproduction(repository="", commit="", config_link="", repro_link="", architecture=architecture)
    assert marked(program, crash, report) == "// gcc -m32\n" * is_marked + program


def test_of_a_threads_reports_one_on_x86_is_taken():
    thread = "".join(syzbot_mail(preamble=f"userspace arch: {name}\n") for name in ("i386", "arm64"))
    assert best_announcement(thread.encode()).architecture == "i386"
