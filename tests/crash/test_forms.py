"""One crash, in each form that people paste or save."""

import gzip
import html
import json
import quopri
import textwrap
from email.message import EmailMessage

import pytest

from kfc_crash.decoding import decode
from kfc_crash.parser import parse
from tests.crash.logs import KASAN, KASAN_TITLE, SYMBOLIZED, WARNING, stamped


def prefixed(prefix):
    return lambda log: "".join(f"{prefix}{line}\n" for line in log.splitlines())


def pstore(log, missing=None):
    lines = prefixed("<4>")(stamped(log)).splitlines(keepends=True)
    parts = ["".join(lines[start : start + 4]) for start in range(0, len(lines), 4)]
    return "".join(f"Panic#2 Part{n}\n{part}" for n, part in enumerate(reversed(parts), 1) if n != missing)


def mail(log, encoding):
    message = EmailMessage()
    message["From"], message["Subject"] = "robot@example.org", "BUG: soft lockup in bar"
    message.set_content(f"Hello,\n\n{log}\n---\nGoodbye", cte=encoding)
    return message.as_string()


def attached(log):
    message = EmailMessage()
    message["From"] = "user@example.org"
    message.set_content("See the log.")
    message.add_attachment(gzip.compress(log.encode()), "application", "gzip", filename="dmesg.gz")
    return message.as_string()


def quoted_printable(log):
    return quopri.encodestring(log.encode()).decode()


def fragmented(log):
    return "".join(
        f"4,{n},120,-,ncfrag=0/{len(line)};{line[:20]}\n4,{n},120,-,ncfrag=20/{len(line)};{line[20:]}\n"
        for n, line in enumerate(log.splitlines())
    )


def wrapped(log, width):
    lines = stamped(log).splitlines()
    return "\n".join(line[start : start + width] for line in lines for start in range(0, len(line), width))


def doubled(log):
    journal = "2024-03-05T10:11:12+0100 box"
    pairs = zip(log.splitlines(), stamped(log).splitlines(), strict=True)
    return "".join(f"{journal} kernel: {line}\n{journal} systemd[1]: Started.\n{console}\n" for line, console in pairs)


def each_line(form):
    return lambda log: "".join(form(n, line) + "\n" for n, line in enumerate(log.splitlines()))


def logcat(n, line):
    tag, colon, rest = line.partition(": ")
    message = line if line.startswith("Call") else f"{tag:<8}: {rest}" if colon else f"        : {line}"
    return f"03-04 10:11:12.{n:03}     0     0 {'WE'[n % 2]} {message}"


def wrapped_at_spaces(log, width):
    lines = prefixed("Mar 05 10:11:12 box kernel: ")(log).splitlines()
    options = {"break_long_words": False, "break_on_hyphens": False}
    return "".join(f"{piece}\n" for line in lines for piece in textwrap.wrap(line, width, **options))


def latin_1(log):
    headers = "From: a@example.org\nContent-Type: text/plain; charset=iso-8859-1\n\n"
    return (headers + stamped(log).replace(" ", "\xa0")).encode("latin-1")


def record(line):
    return {"_PID": "0", "MESSAGE": line, **{f"_FIELD{n}": "x" for n in range(20)}}


FORMS = {
    "a prefix that nothing lists": each_line(lambda n, line: f"rack-{n % 3}/ttyS0 {'AB'[n % 2]} <{n}> | {line}"),
    "a host and no time": each_line(lambda n, line: f"Message from syslogd@box at Mar 5 ...\nbox kernel: {line}\n"),
    "line numbers": each_line(lambda n, line: f"{n + 95:6}\t{line}"),
    "a table": each_line(lambda n, line: f"| 10:11:{n:02} | warn | {line} | box |"),
    "logcat": each_line(logcat),
    "a space before the caller id": lambda log: stamped(log, " [  T812]"),
    "netconsole behind a date": prefixed("Mar 05 10:11:12 box 4,812,1200345,-,caller=T7;"),
    "JSON lines": each_line(lambda n, line: json.dumps({"stream": "stdout", "said": line + "\n"})),
    "indented JSON": each_line(lambda n, line: json.dumps(record(line), indent=1, separators=(",", " : "))),
    "one JSON string": lambda log: json.dumps({"title": "It broke", "body": log}),
    "a JSON list": lambda log: json.dumps({"values": [[str(n), line] for n, line in enumerate(log.splitlines())]}),
    "the journal's bytes": each_line(lambda n, line: json.dumps(record(list(line.encode())))),
    "HTML": lambda log: f"<div>{html.escape(log).replace(' ', '&nbsp;')}</div>".replace("\n", "<br>"),
    "Markdown's escapes": lambda log: stamped(log).replace("_", r"\_").replace("[", r"\["),
    "rsyslog's line ends": lambda log: "Mar  5 10:11:12 box kernel: " + log.replace("\n", "#012"),
    "newest first, without markers": lambda log: "\n".join(reversed(log.replace(" <TASK>\n", "").splitlines())),
    "journal export": each_line(lambda n, line: f"_TRANSPORT=kernel\nMESSAGE={line}\n_HOSTNAME=box\n"),
    "newest first": lambda log: "\n".join(reversed(log.splitlines())),
    "Latin-1 mail": latin_1,
    "wrap at spaces, 60": lambda log: wrapped_at_spaces(log, 60),
    "wrap at spaces, 72": lambda log: wrapped_at_spaces(log, 72),
    "its header quoted before it": lambda log: f"I get {log.splitlines()[1]} daily:\n" + stamped(log),
    "its header quoted after it": lambda log: f"{stamped(log)}\nWhat does this mean?\n{log.splitlines()[1]}\n",
    "amid a long, quiet log": lambda log: stamped("eth0: up\n" * 1023 + log + "eth0: up\n" * 500),
    "timestamps": stamped,
    "after prose": lambda log: "It broke again:\n" + stamped(log),
    "caller id": lambda log: stamped(log, "[ T1234]"),
    "caller id alone": prefixed("[    C1] "),
    "Android": lambda log: stamped(log, "  [4:  system_server: 3344]"),
    "dmesg -T": lambda log: prefixed("[Tue Mar  5 10:11:12 2024] ")(log)[1:],
    "dmesg -H": prefixed("[  +0.000012] "),
    "dmesg -x": lambda log: prefixed("kern  :warn  : ")(stamped(log)),
    "dmesg, ISO": prefixed("2024-03-05T10:11:12,123456+01:00 "),
    "journalctl": prefixed("Mar 05 10:11:12 box kernel: "),
    "journalctl, precise": prefixed("Mar 05 10:11:12.123456 box kernel: "),
    "journalctl, monotonic": prefixed("[   12.123456] box kernel: "),
    "journalctl, localised": prefixed("févr. 05 10:11:12 box kernel: "),
    "syslog": lambda log: prefixed("Mar  5 10:11:12 box kernel: ")(stamped(log)),
    "syslog, indented": lambda log: prefixed("    Mar  5 10:11:12 kernel: ")(stamped(log)),
    "journal and console": doubled,
    "logread": lambda log: prefixed("Tue Mar  5 10:11:12 2024 kern.warn kernel: ")(stamped(log)),
    "pstore": pstore,
    "kmsg": prefixed("4,812,1200345,-,caller=T7;"),
    "netconsole fragments": fragmented,
    "WSL export": lambda log: "".join(f'Guest\t12\t"text: ""{line}"""\t0\n' for line in stamped(log).splitlines()),
    "indented": lambda log: textwrap.indent(log, "    "),
    "quoted": prefixed("> >> "),
    "quoted-printable over quotes": lambda log: quoted_printable(prefixed("> > > > > > > > > > ")(pstore(log))),
    "quotes over quoted-printable": lambda log: prefixed("> ")(quoted_printable(prefixed(" " * 30)(stamped(log)))),
    "mail": lambda log: mail(log, "quoted-printable"),
    "base64 mail": lambda log: mail(log, "base64"),
    "attachment": attached,
    "hard wrap at 50": lambda log: wrapped(log, 50),
    "hard wrap at 64": lambda log: wrapped(log, 64),
    "wrap as spaces": lambda log: log.replace(" foo_", " fo" + " " * 300 + "o_", 1),
    "padding": lambda log: log.replace("\n", " " * 200 + "\n"),
    "backtick": lambda log: "`" + log.partition("\n")[2],
    "one line": lambda log: stamped(log).replace("\n", " "),
    "one line, no timestamps": lambda log: " ".join(log.split()),
    "colours": lambda log: "".join(f"\x1b[32m[ 1.000001] \x1b[1;31m{line}\x1b[0m\n" for line in log.splitlines()),
    "non-breaking spaces": lambda log: stamped(log).replace(" ", "\xa0"),
    "CRLF": lambda log: log.replace("\n", "\r\n"),
    "CR": lambda log: log.replace("\n", "\r"),
    "BOM": lambda log: log.encode("utf-8-sig"),
    "UTF-16": lambda log: log.encode("utf-16"),
    "UTF-16 without a mark": lambda log: log.encode("utf-16-be"),
    "UTF-16 without a mark, CRLF": lambda log: log.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-32": lambda log: log.replace("\n", "\r\n").encode("utf-32"),
    "UTF-32, big-endian": lambda log: ("\ufeff" + log).encode("utf-32-be"),
    "gzip": lambda log: gzip.compress(log.encode()),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
@pytest.mark.parametrize("log", [KASAN, WARNING], ids=["KASAN", "WARNING"])
def test_every_form_gives_the_same_report(form, log):
    (clean,), (report,) = parse(log), parse(form(log))
    assert (report.title, report.key, report.damage) == (clean.title, clean.key, None)
    assert [stack.frames for stack in report.stacks] == [stack.frames for stack in clean.stacks]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_wide_log_keeps_its_lines_across_chunks(encoding, mark):
    log = "\x1b[32mquiet\x1b[0m\r\n" * 20_000
    assert decode((mark + log).encode(encoding)).split("\n") == ["quiet"] * 20_000 + [""]


def test_a_mailer_may_wrap_file_names_away_from_their_frames():
    (clean,), (report,) = parse(SYMBOLIZED), parse(SYMBOLIZED.replace(" drivers/", "\ndrivers/"))
    assert report.stacks == clean.stacks


def test_skipped_lines_still_count():
    first, second = parse(("quiet\n" * 1000 + WARNING) * 2)
    assert (first.line, second.line) == (1002, 2002 + WARNING.count("\n"))


def test_output_that_gets_in_front_of_one_line_is_no_prefix():
    (clean,), (report,) = parse(WARNING), parse(WARNING.replace("---[ end", "usb 1-1: reset: ---[ end"))
    assert report.stacks == clean.stacks
    assert "\nCPU: 1 PID: 7 Comm" in report.text


def test_a_list_of_modules_of_any_length():
    modules = "Modules linked in:\n" + "".join(f" snd_{n}(E)\n" for n in range(400))
    (report,) = parse(stamped(KASAN.replace("Call Trace:", modules + "Call Trace:")))
    assert (report.title, report.damage) == (KASAN_TITLE, None)


def test_a_mail_that_is_only_html():
    message = EmailMessage()
    message["From"] = "a@example.org"
    message.set_content("".join(f"<div>{html.escape(line)}</div>" for line in KASAN.split("\n")), "html", cte="base64")
    assert parse(message.as_string())[0].stacks == parse(KASAN)[0].stacks


def test_a_flowed_mail():
    headers = 'From: a@example.org\nContent-Type: text/plain; format="flowed"; delsp=yes\n\n'
    (report,) = parse(headers + KASAN.replace("use-after-free in", "use-after- \nfree in"))
    assert report.title == KASAN_TITLE


def test_a_missing_pstore_part_is_damage():
    (report,) = parse(pstore(KASAN, missing=6))
    assert (report.title, report.damage) == (KASAN_TITLE, "some of its lines were lost")


def test_a_title_in_prose_is_no_report():
    assert [report.title for report in parse(f"Still there:\nBUG: soft lockup in foo\n\n{KASAN}")] == [KASAN_TITLE]
