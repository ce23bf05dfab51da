"""From a model's repair, through its review, to a commit."""

from pathlib import Path

import pytest

from tests.project.samples import SHELL
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, call, review
from tests.support.trees import commit, git


@pytest.mark.timeout(600)
def test_a_reviewed_repair_becomes_a_commit(tmp_path, monkeypatch):
    tree, kfcctl = tmp_path / "project", Kfcctl(tmp_path / "home")
    commit(tree, SHELL)
    script = [
        call("bash", command="sed -i '/add/s/- /+ /' calc.sh; echo '# debug' >>calc.sh"),
        call("submit", subject="calc: try", explanation="Unsure."),
        review("A debugging line is left."),
        call("bash", command="sed -i '$d' calc.sh"),
        call("submit", subject="calc: add", explanation="It subtracted.\n\nSigned-off-by: A <a@example.org>"),
        review(),
    ]
    with ModelServer(script) as server:
        result = kfcctl.ok("repair", tree, "--test-id", "add", "--no-memory", "--json", **server.env).json
    assert (result["verdict"], result["flags"], result["usage"]["input_tokens"]) == ("plausible", [], 800)
    assert result["choice"].endswith("attempt 1, round 1 met more objections in review")
    assert kfcctl.ok("replay", "last", "--request", "review.1.2").json["messages"] == server.requests[5]["messages"]

    monkeypatch.chdir(tree)
    assert kfcctl.ok("export", "last", "--output", "fix.patch", "--json").json["format"] == "mail"
    assert b"#syz" not in Path("fix.patch").read_bytes()
    assert "+add() { echo $(($1 + $2)); }" in kfcctl.ok("export", "last", "--format", "markdown", "-o", "-").out
    git(tree, "am", "fix.patch")
    expected = "calc: add\n\nIt subtracted.\n\nThese tests fail without the change:\n\n  add"
    assert git(tree, "log", "-1", "--format=%B") == expected
    assert "$1 + $2" in (tree / "calc.sh").read_text()
