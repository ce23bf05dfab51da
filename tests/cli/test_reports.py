"""JUnit XML, Markdown and errors in JSON: what a CI system reads."""

import json
import signal
from xml.etree import ElementTree

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kfc.result import Result
from kfc_schemas import events as ev
from kfc_schemas.evidence import KernelEvidence, Run
from kfc_schemas.job import Job, Submission
from kfc_schemas.project import ProjectEvidence
from kfc_schemas.values import Claim, Verdict
from kfcctl import main
from kfcctl.app import app
from kfcctl.results import exit_status
from tests.project.jobs import diff_of
from tests.project.samples import SHELL, SHELL_FIX
from tests.support.memory import MemoryBlobs, submission
from tests.support.trees import commit, write_tree


def result_of(verdict, evidence=None, flags=(), text="because", end=None):
    blobs = MemoryBlobs()
    patch = ev.PatchSubmitted(attempt=1, round=1, diff=blobs.add(b"x"), subject=text, explanation=text)
    done = ev.ValidationDone(attempt=1, round=1, verdict=verdict, reason=text, detail=text, evidence=evidence)
    end = end or ev.JobFinished(verdict=verdict, reason=text, flags=flags, attempt=1, round=1)
    job = Job("job1", submission(blobs), 0, 1, 1, 1.5, submissions=(Submission(patch, done),), end=end)
    return Result(None, job, job.status, text.encode(errors="replace"))


def cases_in(xml):
    """Each case's problem, by the class and name that a CI system knows it by."""
    (suite,) = ElementTree.fromstring(xml.encode())
    cases = {(case.get("classname"), case.get("name")): [part.tag for part in case] for case in suite.iter("testcase")}
    tags = [tag for problems in cases.values() for tag in problems]
    counts = [len(cases), *map(tags.count, ("failure", "error", "skipped"))]
    assert [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")] == counts
    return {f"{group} {name}": "".join(problems) for (group, name), problems in cases.items()}


CLEAN, CRASH = Run(outcome="clean", seconds=2, exit_status=0), Run(outcome="crash", seconds=1, title="BUG")
CLAIMS = (Claim("reach", True, "it ran"), Claim("reach", False, "one line did not"))
PASSED = {"kfc.job verdict": "", "kfc.job no flags": ""}
RESULTS = {
    "fixed": (
        result_of(Verdict.FIXED, KernelEvidence(runs=(CLEAN,), regression=CLEAN, claims=CLAIMS)),
        PASSED
        | {"kfc.kernel reproducer": "", "kfc.kernel regression program": ""}
        | {"kfc.checks reach": "", "kfc.checks reach (2)": "skipped"},
    ),
    "flagged": (result_of(Verdict.FIXED, flags=("deleted-free",)), PASSED | {"kfc.job no flags": "failure"}),
    "crashes": (
        result_of(Verdict.SAME_CRASH, KernelEvidence(runs=(CLEAN, CRASH))),
        {"kfc.job verdict": "failure", "kfc.kernel reproducer": "failure"},
    ),
    "clean, but too few runs": (
        result_of(Verdict.INCONCLUSIVE, KernelEvidence(runs=(CLEAN,))),
        {"kfc.job verdict": "failure", "kfc.kernel reproducer": ""},
    ),
    "regresses": (
        result_of(Verdict.NOISEFIX, ProjectEvidence(targets={"a": "passed", "b": "skipped"}, regressions=("c",))),
        {"kfc.job verdict": "failure", "kfc.targets a": "", "kfc.targets b": "failure", "kfc.regressions c": "failure"},
    ),
    "our fault": (
        result_of(Verdict.FIXED, end=ev.JobFailed(kind="infrastructure", message="no disk")),
        {"kfc.job verdict": "error"},
    ),
    "cancelled": (result_of(Verdict.FIXED, end=ev.JobCancelled()), {"kfc.job verdict": "error"}),
}


@pytest.mark.parametrize(("result", "expected"), RESULTS.values(), ids=list(RESULTS))
def test_the_reports_are_green_only_when_the_exit_status_is(result, expected):
    assert cases_in(result.junit()) == expected
    is_green = exit_status(result.state) == 0
    assert is_green == ({"failure", "error"}.isdisjoint(expected.values())) == ("KFC: passed" in result.markdown())


def test_the_summary_has_what_was_shown_and_what_was_not():
    assert "- **Shown:** it ran\n- **Not shown:** one line did not\n" in RESULTS["fixed"][0].markdown()
    assert "by `f()` (in `a.c`), then" in result_of(Verdict.FIXED, text="by f() (in a.c), then").markdown()


MARKUP = [
    *("`", "```", "\n", "\r", " ", "    ", "\\", "|", "*a*", "_a_", "~~a~~", "# ", "- ", "1. ", "> ", "&amp;", "]]>"),
    *("<img src=x>", "</details>", "<!--", "[a](b)", "@all", "#1", ":+1:", "www.a.org", "$a$", "/close", "a"),
    *("\0", "\x1b[31m", "\ud800", "\uffff", "\u2028", '"'),
]


def shape_of(markdown):
    """All that is not code: the structure, and the prose."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    spans = [span for block in blocks for span in block.children or ()]
    kinds = [token.type for token in (*blocks, *spans) if token.type not in ("text", "code_inline")]
    return kinds, " ".join(span.content for span in spans if span.type == "text")


@given(st.lists(st.sampled_from(MARKUP), max_size=12).map(lambda parts: f"x{''.join(parts)}"))
def test_anyones_text_stays_text(text):
    def result(text):
        return result_of(Verdict.NEGFIX, ProjectEvidence(targets={text: "failed"}, regressions=(text,)), (text,), text)

    kinds, prose = shape_of(result(text).markdown().encode().decode())
    assert kinds == shape_of(result("x").markdown())[0]
    assert not any(mark in prose for mark in ("@", "#", "www", ":+", "$", "/", "<", "&"))
    assert len(cases_in(result(text).junit())) == 3


@pytest.mark.timeout(600)
def test_check_leaves_its_reports_whatever_becomes_of_it(kfcctl, tmp_path, monkeypatch):
    commit(tree := tmp_path / "project", SHELL)
    monkeypatch.chdir(tree)
    command = ("check", "--junit", "kfc.xml", "--summary", "kfc.md", "--json")
    refused = kfcctl(*command)
    assert (refused.status, cases_in((tree / "kfc.xml").read_text())) == (2, {"kfc.job verdict": "error"})
    assert "no verdict" in (tree / "kfc.md").read_text() and "change" in refused.json["error"]

    write_tree(tree, {"calc.sh": SHELL["calc.sh"].replace(*SHELL_FIX["calc.sh"])})
    assert "kfc." not in kfcctl.ok(*command).json["patch"]
    assert cases_in((tree / "kfc.xml").read_text()) == PASSED | {
        "kfc.targets add": "",
        "kfc.checks coverage": "skipped",
    }
    assert "- passed: `add`" in (tree / "kfc.md").read_text()
    kfcctl.ok("export", "last", "--output", "again.xml")
    assert (tree / "again.xml").read_text() == (tree / "kfc.xml").read_text()


@pytest.mark.timeout(600)
def test_a_result_that_cannot_be_delivered_is_still_one_object(kfcctl, tmp_path):
    tree = write_tree(tmp_path / "project", SHELL)
    failed = kfcctl("validate", tree, "-", "--junit", "/dev/full", "--json", stdin=diff_of(tree, SHELL_FIX))
    assert (failed.json["verdict"], failed.json["exit_status"]) == ("plausible", failed.status)
    assert failed.status in (2, 3) and failed.json["error"] in failed.err


@pytest.mark.timeout(600)
def test_an_interruption_is_told_in_json(kfcctl, tmp_path):
    tree = write_tree(tmp_path / "project", SHELL)
    command = ("repair", tree, "--test-id", "add", "--driver", "external", "--json", "--junit", tmp_path / "kfc.xml")
    with kfcctl.started(*command) as running:
        running.wait_for(lambda: "job" in running.err, "its job began")
        running.process.send_signal(signal.SIGTERM)
        ended = running.finish()
    assert (ended.status, ended.json) == (130, {"error": "interrupted", "exit_status": 130})
    assert cases_in((tmp_path / "kfc.xml").read_text()) == {"kfc.job verdict": "error"}


def commands_in(group, *words):
    for name, command in group.commands.items():
        yield from commands_in(command, *words, name) if hasattr(command, "commands") else [[*words, name]]


def test_every_misuse_is_told_in_json(capsys):
    misuses = [[*words, "--no-such-option"] for words in commands_in(typer.main.get_command(app))]
    for words in [*misuses, ["no-such-command"], ["trace"], ["show"], ["jobs", "--limit", "x"], ["fix", "-n", "65"]]:
        assert main._run([*words, "--json"]) == 2
        out, err = capsys.readouterr()
        assert json.loads(out)["exit_status"] == 2 and json.loads(out)["error"] in err
    assert (main._run(["show", "--", "--json", "b"]), capsys.readouterr().out) == (2, "")


@pytest.mark.parametrize("error", [OSError(5, "Input/output error"), KeyError("slip")])
def test_an_unforeseen_error_is_told_in_json(error, capsys, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr("kfcctl.triaging.sources", fail)
    assert main._run(["triage", "log", "--json"]) == 3
    assert str(error) in json.loads(capsys.readouterr().out)["error"]
