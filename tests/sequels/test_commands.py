"""Backports and revisions of a small project, from the command line to `git am`."""

import email
import email.policy
from pathlib import Path

import pytest

from kfc import Client, Project
from tests.cli.test_mcp import connected
from tests.project.samples import SHELL, changed
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, call
from tests.support.trees import commit, git

pytestmark = pytest.mark.timeout(600)

RUN = "tests/run.sh"
ADD = 'case_of add "$(add 1 2)" 3\n'
FIXED = changed(SHELL, "calc.sh", ("$1 - $2", "$1 + $2"))
MUL = "mul() { echo $(($1 * $2)); }\n"
OLD = {"calc.sh": f'add() {{ expr "$1" - "$2"; }}\n{MUL}'}
MESSAGE = """\
calc: make add() add

It subtracted.

Fixes: 0123456789ab ("calc: write add()")
Signed-off-by: T <t@example.org>"""
ALONE = ("--no-review", "--no-challenge", "--quick")


def repository(folder, base, fix, **branches):
    """Returns the fix's commit, whose mail is `fix.patch`. The folder is left at the commit before it."""
    commit(folder, base)
    for name, files in branches.items():
        git(folder, "checkout", "-q", "-b", name, "main")
        commit(folder, files)
    git(folder, "checkout", "-q", "-b", "upstream", "main")
    fixed = commit(folder, fix, MESSAGE)
    Path("fix.patch").write_text(git(folder, "format-patch", "-1", "--stdout") + "\n")
    git(folder, "checkout", "-q", "main")
    return fixed


def taken(folder, branch, mail):
    git(folder, "checkout", "-q", "--detach", branch)
    git(folder, "am", Path(mail).absolute())
    return git(folder, "log", "-1", "--format=%B")


def parsed(file):
    return email.message_from_bytes(Path(file).read_bytes(), policy=email.policy.default)


def outline(rows):
    return {row["tree"]: (row["bug"], row["fix"], row["verdict"]) for row in rows}


def test_a_jobs_fix_goes_to_each_branch_that_needs_it(tmp_path):
    tree, kfcctl = tmp_path / "project", Kfcctl(tmp_path / "home")
    branches = {
        "same": {"NEWS": "1.2\n"},
        "moved": changed(SHELL, "calc.sh", ("$1 * $2", "$2 * $1")),
        "old": OLD,
        "before": {"calc.sh": f'add() {{ expr "$1" + "$2"; }}\n{MUL}'},
        "mended": FIXED,
    }
    upstream = repository(tree, SHELL, FIXED, **branches)
    job = kfcctl.ok("validate", tree, "fix.patch", "--quick", "--json").json["job"]
    how = "add() uses expr here.\n\nTested-by: Nobody <no@example.org>"
    script = [call("bash", command="sed -i '1s/ - / + /' calc.sh"), call("submit", subject="other", explanation=how)]
    with ModelServer(script) as server:
        rows = kfcctl.ok("backport", job, *branches, "--no-review", "--json", **server.env).json["trees"]
    assert outline(rows) == {
        "same": ("affected", "applies", "plausible"),
        "moved": ("affected", "applies, moved", "plausible"),
        "old": ("affected", "adapted", "plausible"),
        "before": ("unaffected", "not needed", None),
        "mended": ("has the fix", "not needed", None),
    }
    assert len(server.requests) == 2
    brief = server.requests[0]["messages"][1]["content"]
    assert "+add() { echo $(($1 + $2)); }" in brief
    assert "calc.sh: the hunk at line 1 fits nowhere" in brief

    mails = {row["tree"]: row["mail"] for row in rows if row["mail"]}
    stable = MESSAGE.replace("\n\n", f"\n\ncommit {upstream} upstream.\n\n", 1)
    assert list(mails) == ["same", "moved", "old"]
    assert taken(tree, "same", mails["same"]) == stable
    assert taken(tree, "moved", mails["moved"]).startswith(f"{stable}\n[ Adapted to moved: only the context differs")
    assert taken(tree, "old", mails["old"]) == f"{stable}\n[ Adapted to old: add() uses expr here. ]"
    assert 'expr "$1" + "$2"' in (tree / "calc.sh").read_text()
    assert git(tree, "log", "-1", "--format=%ae") == "t@example.org"
    assert parsed(mails["old"])["Subject"] == "[PATCH old] calc: make add() add"
    assert "was adapted to this tree with the tool KFC" in parsed(mails["old"]).get_content()

    assert "TREE is missing" in kfcctl("backport", rows[3]["job"], "--thorough").err
    again = kfcctl.ok("backport", rows[3]["job"]).out.splitlines()
    assert again[-6].split() == ["Tree", "Bug", "Fix", "Verdict", "Job", "Mail"]
    assert again[-3].split() == ["old", "affected", "adapted", "plausible", rows[2]["job"], mails["old"]]


def test_a_patch_brings_its_test_and_cannot_pass_without_it(tmp_path):
    tree, kfcctl = tmp_path / "project", Kfcctl(tmp_path / "home")
    green = SHELL | changed(SHELL, RUN, (ADD, ""))
    shadowed = {"calc.sh": green["calc.sh"] + "\n\n\n" + 'add() { expr "$1" + "$2"; }\n'}
    repository(tree, green, SHELL | FIXED, old=OLD, shadowed=shadowed)
    submit = call("submit", subject="calc: add", explanation="It uses expr.")
    script = [call("bash", command="sed -i '1s/ - / + /' calc.sh"), submit]
    script += [call("bash", command=f"sed -i '/^case_of mul/i {ADD.strip()}' {RUN}"), submit]
    with ModelServer(script) as server:
        given = ("fix.patch", "main", "old", "shadowed", "--repository", tree, "--test-id", "add", "-o", "out")
        done = kfcctl("backport", *given, *ALONE, "--json", **server.env)
    assert done.status == 1, done.err
    assert outline(done.json["trees"]) == {
        "main": ("affected", "applies", "plausible"),
        "old": ("affected", "adapted", "plausible"),
        "shadowed": ("unclear", "applies", "invalid"),
    }
    assert "Verdict: invalid (the tests that showed the bug" in server.requests[2]["messages"][-1]["content"]
    assert [row["flags"] for row in done.json["trees"][:2]] == [[], []]
    assert sorted(file.name for file in Path("out").iterdir()) == ["main.patch", "old.patch"]
    taken(tree, "old", "out/old.patch")
    assert ADD in (tree / RUN).read_text()


def test_without_a_model_a_conflict_is_reported_and_bad_input_starts_no_job(tmp_path):
    tree, kfcctl = tmp_path / "project", Kfcctl(tmp_path / "home")
    repository(tree, SHELL, FIXED, old=OLD, untested=changed(SHELL, RUN, (ADD, "")))
    given = ("--repository", tree, "--test-id", "add")
    Path("old").mkdir()
    assert "is both a folder and a revision" in kfcctl("backport", "fix.patch", "old", *given).err
    Path("old").rmdir()
    refused = kfcctl("backport", "fix.patch", "old", "odl", *given)
    assert (refused.status, kfcctl.ok("jobs", "--json").out) == (2, "")
    assert "odl is neither a folder nor a branch" in refused.err

    done = kfcctl("backport", "-", "old", "untested", *given, "--json", stdin=Path("fix.patch").read_bytes())
    assert done.status == 1, done.err
    assert outline(done.json["trees"]) == {
        "old": ("affected", "conflicts", None),
        "untested": ("unclear", "not tried", None),
    }
    assert "no model was asked" in done.json["trees"][0]["reason"]
    assert "there is no test add" in done.json["trees"][1]["evidence"]


REVIEW = """\
From mboxrd@z Thu Jan  1 00:00:00 1970
From: First Reviewer <first@example.org>
To: t@example.org
Cc: list@example.org
Subject: Re: [PATCH] calc: make add() add
Message-ID: <r1@example.org>
In-Reply-To: <v1@example.org>

T wrote:
> +add() { echo $(($1 + $2)); }

Please say in a comment what it prints.

From mboxrd@z Thu Jan  1 00:00:00 1970
From: Second Reviewer <second@example.org>
Subject: Re: [PATCH] calc: make add() add
Message-ID: <r2@example.org>
In-Reply-To: <v1@example.org>

Reviewed-by: Second Reviewer <second@example.org>
Tested-by: Second Reviewer <second@example.org>
"""


def test_a_review_becomes_the_next_version_and_its_replies(tmp_path):
    tree, kfcctl = tmp_path / "project", Kfcctl(tmp_path / "home", KFC_MAIL_FROM="T <t@example.org>")
    repository(tree, SHELL, FIXED)
    kfcctl.ok("validate", tree, "fix.patch", "--quick")
    Path("review.mbox").write_text(REVIEW)
    message = {"subject": "calc: make add() add", "explanation": "It subtracted.\n\nAcked-by: Nobody <no@example.org>"}
    script = [
        call("bash", command="sed -i '1i # Prints the sum.' calc.sh"),
        call("submit", **message, changes=["Say what add() prints"], replies=[]),
        call("submit", **message, changes=["Say what add() prints"], replies=["Done in v2.\n#syz invalid"]),
    ]
    with ModelServer(script) as server:
        result = kfcctl.ok("revise", "last", "--review", "review.mbox", "-o", "out", "--json", **server.env).json
    assert "Please say in a comment" in server.requests[0]["messages"][1]["content"]
    assert "replies must have 1 entries" in server.requests[2]["messages"][-1]["content"]
    assert (result["verdict"], result["mail"], result["replies"]) == (
        "plausible",
        "out/v2.patch",
        ["out/v1-reply-1.eml"],
    )

    v2, reply = parsed("out/v2.patch"), parsed("out/v1-reply-1.eml")
    assert (v2["Subject"], v2["In-Reply-To"]) == ("[PATCH v2] calc: make add() add", "<v1@example.org>")
    assert [each.username for each in v2["Cc"].addresses] == ["first", "second"]
    changes = (
        "---\nChanges in v2:\n- Say what add() prints\n- Collected Reviewed-by: Second Reviewer <second@example.org>\n"
    )
    assert f"{changes}- Dropped Tested-by" in v2.get_content()
    committed = "calc: make add() add\n\nIt subtracted.\n\nReviewed-by: Second Reviewer <second@example.org>"
    assert taken(tree, "main", "out/v2.patch") == committed
    assert (tree / "calc.sh").read_text() == "# Prints the sum.\n" + FIXED["calc.sh"]
    assert [reply[name] for name in ("To", "Cc", "In-Reply-To", "References")] == [
        "First Reviewer <first@example.org>",
        "list@example.org",
        "<r1@example.org>",
        "<v1@example.org> <r1@example.org>",
    ]
    assert reply.get_content() == (
        "First Reviewer wrote:\n> Please say in a comment what it prints.\n\nDone in v2.\n> #syz invalid\n"
    )

    # Tags alone need no model.
    tag = "Tested-by: First Reviewer <first@example.org>"
    kfcctl.ok("revise", "last", "--review", "-", "--in-reply-to", "v2@example.org", "-o", "out", stdin=tag.encode())
    assert taken(tree, "main", "out/v3.patch") == f"{committed}\n{tag}"
    v3 = parsed("out/v3.patch")
    assert (v3["Subject"], v3["In-Reply-To"]) == ("[PATCH v3] calc: make add() add", "<v2@example.org>")
    assert f"Changes in v3:\n- Collected {tag}\n\n{changes[4:]}" in v3.get_content()
    assert f"generated in job {result['job']}, by a language model" in " ".join(v3.get_content().split())


async def test_an_agent_adapts_a_fix_and_then_revises_the_backport(tmp_path):
    tree = tmp_path / "project"
    upstream = repository(tree, SHELL, FIXED, old=OLD)
    given = {"fix": str(Path("fix.patch").absolute()), "repository": str(tree), "test_ids": ["add"], "quick": True}
    async with connected(tmp_path / "home") as agent:
        job = (await agent.ok("backport", **given, trees=["old", "main"]))["job"]
        await agent.ok("bash", job=job, command="sed -i '1s/ - / + /' calc.sh")
        await agent.ok("submit", job=job, subject="calc: add", explanation="It uses expr.")
        rows = (await agent.ok("backport", fix=job))["trees"]
        assert [(row["fix"], row["verdict"]) for row in rows] == [("adapted", "plausible"), ("applies", "plausible")]

        job = (await agent.ok("revise", job=job, review="Why expr?\n"))["job"]
        await agent.ok("bash", job=job, command="echo '# It is old.' >>calc.sh")
        said = {"explanation": "It subtracted, with expr.", "changes": ["Name expr"], "replies": ["It is old."]}
        await agent.ok("submit", job=job, subject="calc: add", **said)
        mail = await agent.ok("patch", job=job, format="mail")
        assert (await agent.ok("patch", job=job, format="replies")).endswith("> Why expr?\n\nIt is old.\n")
    assert "Subject: [PATCH old v2] calc: add\n" in mail
    assert f"\n\ncommit {upstream} upstream.\n\nIt subtracted, with expr.\n\nFixes: 0123456789ab" in mail
    assert "\nSigned-off-by: T <t@example.org>\n---\n" in mail


async def test_the_library_backports_and_revises(tmp_path):
    tree = tmp_path / "project"
    repository(tree, SHELL, FIXED)
    async with Client(home=tmp_path / "home") as client:
        target = Project(test_ids=["add"], quick=True)
        table = await client.backport(Path("fix.patch"), [tree], target, upstream="ab" * 20)
        (row,) = table.rows
        assert (row.bug, table.results[row.tree].verdict) == ("affected", "plausible")
        revised = await client.revise(row.job, b"Acked-by: A Reviewer <a@example.org>")
        mail = (await revised.mail()).decode()
        assert (revised.state.project.effort, await revised.replies()) == ("quick", {})
    assert f"\n\ncommit {'ab' * 20} upstream.\n" in mail
    assert "Signed-off-by: T <t@example.org>\nAcked-by: A Reviewer <a@example.org>\n---\nChanges in v2:" in mail
