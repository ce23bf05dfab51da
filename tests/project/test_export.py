import hashlib
import json

import pytest

from kfc_schemas.errors import BadInput
from kfcctl.app import app
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, call
from tests.support.trees import commit, git, read_tree, write_tree

PROJECT = {
    "calc.py": "def half(n):\n    return n // 0\n",
    "test_calc.py": "from calc import half\n\ndef test_half():\n    assert half(4) == 2\n",
}


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("on_lean_path")
def test_artifacts_hold_every_round_and_replace_an_earlier_export(tmp_path, monkeypatch):
    project, out, kfcctl = write_tree(tmp_path / "project", PROJECT), tmp_path / "new/out", Kfcctl(tmp_path / "home")
    submit = call("submit", subject="s", explanation="e")
    script = [
        call("bash", command="sed -i s/0/1/ calc.py"),
        submit,
        call("bash", command="sed -i s/1/2/ calc.py"),
        submit,
    ]
    with ModelServer(script) as server:
        options = ("--test-id", "test_calc.py::test_half", "--results-dir", out, "--no-memory")
        kfcctl.ok("repair", project, *options, **server.env)

    files = read_tree(out)
    result, manifest = json.loads(files["result.json"]), json.loads(files["run_manifest.json"])
    assert (result["verdict"], result["patch_validation_passed"]) == ("plausible", True)
    assert result["fault_locations"][0] == {"rank": 1, "file": "calc.py", "line": 2}
    assert json.loads(files["baseline.json"])["evidence"]["reproduced"] is True
    assert b"ZeroDivisionError" in files["baseline/01-target.log"]
    assert b"+    return n // 1" in files["attempts/1/round-1/raw.diff"]
    assert json.loads(files["attempts/1/round-1/validation.json"])["verdict"] == "nonefix"
    assert b"1 passed" in files["attempts/1/round-2/01-target.log"]
    assert server.requests[0]["messages"][1]["content"].encode() in files["attempts/1/prompt.txt"]
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items() if name != "run_manifest.json"}
    assert manifest["files"] == digests
    assert all(len(digest) == 64 for digest in manifest["digests"].values())

    kfcctl.ok("export", "last", "--format", "artifacts", "--output", tmp_path / "again")
    assert read_tree(tmp_path / "again")["result.json"] == files["result.json"]
    monkeypatch.setenv("KFC_HOME", str(kfcctl.home))
    for place, cause in ((project, "holds other files"), (out / "result.json/x", "is not a folder")):
        with pytest.raises(BadInput, match=cause):
            app(["export", "last", "--output", str(place)], standalone_mode=False)

    commit(project, {})
    for _ in range(2):
        app(["export", "last", "--output", str(project / "out")], standalone_mode=False)
    assert ((project / "out/patch.diff").exists(), git(project, "status", "--short")) == (True, "")

    (out / "notes.txt").write_text("mine")
    assert (
        kfcctl("validate", project, "-", "--results-dir", out, stdin=files["attempts/1/round-1/raw.diff"]).status == 1
    )
    assert json.loads((out / "result.json").read_text())["patch_validation_passed"] is False
    assert (out / "notes.txt").exists() and not (out / "attempts/1/round-2").exists()
