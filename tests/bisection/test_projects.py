"""Whole jobs on small projects, with real git and real runs."""

import contextlib
import email

import pytest

from kfc import BadInput, Client
from tests.bisection.histories import GUILTY, RIGHT, WRONG, history
from tests.cli.test_mcp import connected
from tests.project.conftest import lean_venv, on_lean_path
from tests.project.jobs import diff_of
from tests.project.samples import ADD, PYTHON, SHELL, SHELL_FIX
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, call
from tests.support.nats_server import NatsServer
from tests.support.trees import commit, git, read_tree, write_tree
from tests.upkeep.projects import SUBMIT, confined, serving

__all__ = ["lean_venv", "on_lean_path"]

pytestmark = pytest.mark.timeout(600)

MEND = call("bash", command="sed -i 's/$1 - $2/$1 + $2/' calc.sh")
PLAIN = ("--no-memory", "--no-review", "--no-challenge", "--quick")


@pytest.fixture
def tree(tmp_path):
    return tmp_path / "project"


@pytest.fixture
async def client(tmp_path):
    async with Client(home=tmp_path / "home") as opened:
        yield opened


def test_the_command_names_the_commit_and_a_later_patch_cites_it(tmp_path, tree):
    ids, kfcctl = history(tree, {7: {"calc.sh": WRONG}}), Kfcctl(tmp_path / "home")
    before = read_tree(tree)
    found = kfcctl.ok("bisect", tree, "--good", "HEAD~12", "--test-id", "add", "--json").json
    assert (found["verdict"], found["commit"], found["blame"]["cured_by"]) == ("bisected", ids[7], ids[7])
    tried = {(each["commit"]["id"], each["purpose"], bool(each["failures"])) for each in found["probes"]}
    assert tried >= {(ids[6], "search", False), (ids[7], "search", True), (ids[12], "revert", False)}
    assert read_tree(tree) == before

    (tmp_path / "fix.patch").write_bytes(diff_of(tree, SHELL_FIX))
    assert found["job"] in kfcctl.ok("validate", tree, tmp_path / "fix.patch", "--quick").err
    mail = email.message_from_string(kfcctl.ok("export", "last", "--format", "mail", "--output", "-").out)
    assert f'\nFixes: {ids[7][:12]} ("{GUILTY}")\n' in mail.get_payload()


def test_a_repair_on_other_machines_bisects_first_and_tells_the_model(tmp_path):
    root = tmp_path / "client/repository"
    commit(root, {"older": "not sent"})
    ids = history(
        root, {4: {"sub/calc.sh": WRONG}}, {f"sub/{k}": v for k, v in (SHELL | {"calc.sh": RIGHT}).items()}, 6
    )
    with contextlib.ExitStack() as stack:
        nats = stack.enter_context(NatsServer(tmp_path, "-js", "-sd", tmp_path / "nats"))
        model = stack.enter_context(ModelServer([call("git_log"), MEND, SUBMIT]))
        settings = model.env | {"KFC_NATS_URL": nats.url}
        blind = confined(tmp_path / "worker", f"--tmpfs {tmp_path}/client")
        stack.enter_context(serving(Kfcctl(tmp_path / "fleet", blind, **settings), "agent", "sandbox", "validator"))
        kfcctl = Kfcctl(tmp_path / "client/home", **settings)
        done = kfcctl.ok("repair", root / "sub", "--good", ids[0], *PLAIN, "--json").json
        mail = kfcctl.ok("export", "last", "--format", "mail", "--output", "-").out
    assert (done["verdict"], done["commit"]) == ("plausible", ids[4])
    assert f'{ids[4][:12]} ("change 4") is the first commit that fails' in model.requests[1]["messages"][1]["content"]
    assert any("change 4" in said["content"] for said in model.requests[-1]["messages"] if said["role"] == "tool")
    assert f'\nFixes: {ids[4][:12]} ("change 4")\n' in mail


async def test_a_new_test_finds_an_old_bug_in_a_merged_branch_past_other_failures(client, tree, on_lean_path):
    code = PYTHON["calc.py"].replace("a - b", "a + b")
    changes = {1: {"calc.py": f"import gone\n{code}"}, 2: {"calc.py": code.replace("a + b", "a + c")}}
    ids = history(tree, changes | {4: {"calc.py": code}}, {"calc.py": code, "pytest.ini": "[pytest]\n"}, 4)
    git(tree, "checkout", "--quiet", "-b", "topic")
    guilty = commit(tree, {"calc.py": PYTHON["calc.py"]})
    commit(tree, {"more": "x"})
    git(tree, "checkout", "--quiet", "main")
    commit(tree, {"notes": "later"})
    git(tree, "merge", "--quiet", "--no-edit", "topic")
    write_tree(tree, {"tests/test_calc.py": PYTHON["tests/test_calc.py"]})
    result = await client.bisect(tree, ids[0], test_ids=[ADD])
    assert result.guilty == guilty, result.reason
    skipped = [each for each in result.state.bisection.probes if each.commit.id in ids[1:4] and not each.amendment]
    assert skipped
    assert all("fails in another way" in each.problem for each in skipped)


async def test_a_failure_that_was_mended_and_came_back_is_blamed_on_its_return(client, tree):
    ids = history(tree, {2: {"calc.sh": WRONG}, 10: {"calc.sh": RIGHT}, 11: {"calc.sh": f"{WRONG[:8]} {WRONG[8:]}"}})
    result = await client.bisect(tree, ids[0], test_ids=["add"])
    assert result.guilty == ids[11], result.reason
    assert "later" in [each.purpose for each in result.state.bisection.probes]


async def test_commits_that_do_not_build_are_judged_without_the_break_or_else_left_as_a_range(client, tree):
    contract = '{"schema_version": 2, "build": [["sh", "build.sh"]], "test": [["sh", "tests/run.sh"]]}'
    start = SHELL | {"calc.sh": RIGHT, "build.sh": "true\n", ".kfc.json": contract}
    broken, mended = {"build.sh": "echo 'error: no'; false\n"}, {"build.sh": "true\n"}
    ids = history(tree, {2: broken, 4: {"calc.sh": WRONG}, 6: mended}, start, 7)
    assert (await client.bisect(tree, ids[0])).guilty == ids[4]

    worse = {"build.sh": "echo 'error: no'; exit 2\n", "calc.sh": WRONG}
    ids = history(tree, {2: broken, 3: worse, 4: mended}, start, 5)
    result = await client.bisect(tree, ids[0])
    assert (result.verdict, result.guilty, result.state.blame.count) == ("inconclusive", None, 3)
    assert f"{ids[1][:12]}..{ids[4][:12]}" in result.reason
    assert "does not build: error: no" in result.reason
    # Here the broken build is the failure itself.
    assert (await client.bisect(tree, ids[0], commit=ids[2])).guilty == ids[2]


async def test_a_good_commit_that_fails_blames_nobody_and_a_wrong_test_needs_each_commits_own(tmp_path, tree):
    wrong_test = {"tests/run.sh": SHELL["tests/run.sh"].replace('2)" 3', '2)" 4')}
    ids = history(tree, {2: wrong_test}, length=3)
    async with connected(tmp_path / "home") as agent:
        result = await agent.ok("bisect", tree=str(tree), good=ids[0], test_ids=["add"])
        assert (result["verdict"], result["commit"]) == ("inconclusive", None)
        assert f'{ids[0][:12]} ("start") fails too' in result["output"]
        assert (await agent.ok("bisect", tree=str(tree), good=ids[0], own_tests=True))["commit"] == ids[2]


async def test_what_cannot_be_bisected_is_refused_before_a_job_starts(client, tree, tmp_path):
    ids = history(tree, {1: {"calc.sh": WRONG}}, length=2)
    refusals = {
        "has no commit v9": (tree, "v9"),
        "is not older": (tree, "HEAD"),
        "no history to bisect": (write_tree(tmp_path / "plain", SHELL), "HEAD~1"),
        r"uncommitted changes \(calc.sh\)": (write_tree(tree, {"calc.sh": RIGHT}), ids[0]),
    }
    for cause, arguments in refusals.items():
        with pytest.raises(BadInput, match=cause):
            await client.bisect(*arguments)
    assert await client.jobs() == []
