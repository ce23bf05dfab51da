"""A model's challenger on a project, as a user runs it."""

import subprocess

import pytest

from tests.project.samples import SHELL
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, call
from tests.support.trees import write_tree

pytestmark = pytest.mark.timeout(600)

OTHER_SUM = '. ./calc.sh; [ "$(add 4 5)" = 9 ]'


def test_a_patch_for_one_sum_goes_back_with_a_test_and_the_next_must_pass_it(tmp_path):
    tree, kfcctl = write_tree(tmp_path / "project", SHELL), Kfcctl(tmp_path / "home")
    submit = call("submit", subject="calc: add", explanation="It subtracted.")
    script = [
        call("edit", path="calc.sh", old="$1 - $2", new="$1 + 2"),
        submit,
        call("edit", path="calc.sh", old="$1 + 2", new="$1 + $2"),
        submit,
    ]
    challenger = [call("compare", program=OTHER_SUM), call("object", reason="Four and five are nine.")]
    with ModelServer(script, challenger=challenger) as server:
        options = ("--test-id", "add", "--no-memory", "--no-review", "--apply", "--json")
        result = kfcctl.ok("repair", tree, *options, **server.env).json
    assert (result["verdict"], result["flags"], result["objections"]) == ("plausible", [], [])
    told = server.requests[2]["messages"][-1]["content"]
    assert all(text in told for text in ("exits with 1 with and without the patch", "are nine.", OTHER_SUM))
    assert [(claim["shown"], claim["text"]) for claim in result["claims"] if claim["check"] == "challenge"] == [
        (True, "it passes 1 program that another patch of the job did not"),
        (False, "no program of a challenger tested it, since it gave up"),
    ]

    kfcctl.ok("export", "last", "-o", tmp_path / "export")
    subprocess.run(["sh", tmp_path / "export/attempts/1/round-1/program-1.sh"], cwd=tree, check=True)
    asked = kfcctl.ok("replay", "last", "--request", "challenge.1.2").json
    assert asked["messages"] == server.challenges[1]["messages"]
