"""What the model can read of credentials, in the files and in their history."""

import re

import pytest

from kfc_bench.demo import project
from kfc_runtime.keys import own_mask
from kfc_runtime.masking import Mask
from kfc_workspace.screening import restored
from kfc_workspace.trees import TreeStore
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import ModelServer, reply, tool_call
from tests.support.trees import commit, git, read_tree, write_tree
from tests.upkeep.projects import MEND, PATH, SUBMIT, TARGET

KEY = "own-7Qx2canary9LmW4"
TOKEN = "ghp_" + "canary01" * 5
PRIVATE = f"-----BEGIN PRIVATE KEY-----\n{'canary23' * 8}\n-----END PRIVATE KEY-----\n"
SOURCE = {
    "secrets.c": 'char *token = "abcd1234efgh";\n',
    "auth.py": 'HMAC_KEY = "abcd1234efgh5678"\npassword = form.password_1\n',
    "bin/secrets": "#!/bin/sh\n",
    "page.css": ".sk-toggleable__label-arrow-left {}\n",
    "grammar.yml": "token: float64_literal\nsort_key: created_at_1\n",
    "lexer.py": "float64_literal = 1\n",
    ".env.example": "PASSWORD=\n",
    "app.yml": "token: shared1234567\n",
    "certs/server.key": PRIVATE.replace("canary", "public"),
    "tests/id_rsa": PRIVATE.replace("canary", "sample"),
    "tests/test_a.py": 'assert load("app.yml", "server.key") == "shared1234567"\n',
}


@pytest.fixture(autouse=True)
def _own_key(_own_settings, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


@pytest.mark.parametrize("in_git", [True, False])
async def test_a_snapshot_has_the_source_as_it_is_and_no_credential(tmp_path, in_git):
    tree = tmp_path / "tree"
    (commit if in_git else write_tree)(tree, {"m.py": f"KEY = '{KEY}'\n", ".netrc": "canary"})
    whole = dict.fromkeys([".env.production", "a/.env", ".aws/credentials", "secrets.yaml"], "canary")
    within = {"run.sh": "export DB_PASSWORD=canary456789\n", "new.py": f"t = '{TOKEN}'\n", "w": KEY.encode("utf-16")}
    write_tree(tree, SOURCE | whole | within | {"deploy": PRIVATE, "db.ini": "url = pg://me:canary456780@db\n"})
    store = TreeStore(tmp_path / "cache")
    files = read_tree((await store.open(await store.snapshot(str(tree)))).path)
    assert store.withheld == sorted([*whole, ".netrc", "deploy"])
    assert {name: files[name].decode() for name in SOURCE} == SOURCE
    assert not [name for name, data in files.items() if b"canary" in data.replace(b"\0", b"")]


async def test_a_key_that_is_set_later_is_masked_in_files_that_were_read_before(tmp_path, monkeypatch):
    monkeypatch.setattr("kfc_workspace.intake.SETTLE_SECONDS", -60)
    head = commit(tmp_path / "tree", {"run.sh": KEY})
    store = TreeStore(tmp_path / "cache")
    for key in ("", KEY):
        monkeypatch.setenv("OPENAI_API_KEY", key)
        for revision in (None, head):
            tree = await store.open(await store.snapshot(str(tmp_path / "tree"), revision))
            assert ((tree.path / "run.sh").read_text() == KEY) == (not key)


async def test_a_patch_beside_a_secret_applies_to_the_users_files(seat_at, tmp_path):
    tree = write_tree(tmp_path / "tree", {"m.py": f"a = '{KEY}'\nb = max\nc = '{TOKEN}'\n"})
    seat = await seat_at(tree)
    await seat.ok("edit", path="m.py", old="max", new="min")
    assert b"canary" not in seat.diff
    (tmp_path / "fix").write_bytes(restored(seat.diff, tree))
    git(tree, "apply", tmp_path / "fix")
    assert (tree / "m.py").read_text() == f"a = '{KEY}'\nb = min\nc = '{TOKEN}'\n"
    guess = own_mask()(f"--- a/m.py\n+++ b/m.py\n@@ -0,0 +1 @@\n+{KEY}\n".encode())
    assert restored(guess, tree) == guess


async def test_a_tracked_file_of_credentials_serves_commands_and_is_masked_for_the_model(seat_at, tmp_path):
    commit(tmp_path / "tree", {".env": "COLOUR=blue\nDB_PASSWORD=canary123456\n"})
    said = await (await seat_at(tmp_path / "tree")).ok("bash", command="grep -q y123456 .env && cat .env")
    assert said.startswith("COLOUR=blue\nDB_PASSWORD=hidden")


async def test_history_keeps_its_commits_and_source_and_loses_its_credentials(seat_at, tmp_path):
    tree, kept = tmp_path / "tree", 'API_KEY = "fixture12345"\n'
    old = {
        ".env": "A=canary\n",
        "my key": PRIVATE,
        "run.sh": f"k={KEY}\n",
        "m.py": f'{kept}PASSWORD = "canary123456"\n',
    }
    first = commit(tree, old | {".netrc": "canary\n"}, f"Log in with {TOKEN}")
    git(tree, "rm", "--quiet", ".env", "my key")
    second = commit(tree, {"m.py": kept}, "Remove them")
    seat = await seat_at(tree)
    seen = [await seat.ok("git_log"), *[await seat.ok("git_show", commit=each) for each in (first, second)]]
    for command in ("git log -p", "git cat-file --batch-all-objects --batch", "git --no-replace-objects log -p"):
        seen.append(await seat.ok("bash", command=command))
    assert not [text for text in seen if "canary" in text]
    assert all(kept in text and first[:12] in text for text in (seen[1], seen[3]))
    undo = "echo x >>m.py; git stash -q; git checkout -q HEAD~1 -- m.py; git commit -qm mine; head -1 m.py"
    assert await seat.ok("bash", command=undo) == kept


@pytest.mark.parametrize(
    ("name", "value", "masked"),
    [
        ("OPENAI_API_KEY", "sk-no-key-required", []),
        ("KFC_NATS_PASSWORD", "0123456789abcdef", []),
        ("OPENAI_BASE_URL", "https://a.example/gpt-4o-mini-deployment?api-version=2024-02-15-preview", []),
        ("KFC_NATS_URL", "nats://me:9f8e7d6c5b4a39@a.example", [b"9f8e7d6c5b4a39"]),
    ],
)
def test_what_source_may_hold_by_chance_is_not_masked(monkeypatch, name, value, masked):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv(name, value)
    assert list(own_mask().secrets) == masked


def test_a_secret_is_masked_wherever_the_chunks_end():
    mask, data = Mask(frozenset([KEY.encode()])), f"{'a' * 90}{KEY}b{KEY}{'c' * 90}".encode()
    for size in range(1, 120):
        chunks = list(mask.stream(data[start : start + size] for start in range(0, len(data), size)))
        assert all(chunks) and b"".join(chunks) == mask(data) != data


def test_a_job_keeps_the_key_from_the_model_and_the_log_and_leaves_it_in_the_users_file(tmp_path):
    tree = project.write(tmp_path / "tree")
    before = re.sub(r"(?m)^( +if .*)$", rf"\1  # {KEY}", (tree / "cache.py").read_text())
    write_tree(tree, {"cache.py": before, "run.sh": f"export OPENAI_API_KEY={KEY}\n", ".env.local": "A=canary\n"})
    look = "grep -ri -e canary -e key= .; cat $KFC_LOGS/*"
    script = [
        reply("", tool_call("bash", {"command": look})),
        MEND,
        SUBMIT,
    ]
    with ModelServer(script, key=KEY) as model:
        kfcctl = Kfcctl(tmp_path / "home", PATH=PATH, **model.env)
        options = ("--failure-output", "-", "--no-memory", "--no-review", "--no-challenge", "--apply")
        result = kfcctl.ok("repair", tree, *TARGET, *options, stdin=f"+ export K={KEY}".encode())
    after = (tree / "cache.py").read_text()
    assert after != before and after.count(KEY) == before.count(KEY) > 0
    assert ".env.local" in result.err and "run.sh:export" in str(model.requests)
    stored = b"".join(file.read_bytes() for file in kfcctl.home.rglob("*") if file.is_file())
    assert KEY.encode() not in stored and KEY not in str(model.requests) and "A=canary" not in str(model.requests)
