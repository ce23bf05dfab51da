"""A whole run on recipes of our own, with real builds and a scripted model."""

import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from kfc import BadInput, Client
from kfc_bench.grading import read_grade
from kfc_bench.training import parquet
from tests.support.kfcctl import Kfcctl
from tests.support.model_server import HANG, ModelServer, call, error, reply, step_of, tool_call
from tests.support.trees import commit, write_tree

pytestmark = pytest.mark.timeout(900)

CHECK = """\
cmake_minimum_required(VERSION 3.16)
project(calc NONE)
enable_testing()
add_test(NAME {name} COMMAND sh -c ". ${{CMAKE_SOURCE_DIR}}/{name}.py; test $result = 6")
"""
# The wrong line and the right one.
BUGS = {"add": ("4 - 2", "4 + 2"), "mul": ("3 + 2", "3 * 2"), "sound": ("6 + 0", "0 + 6")}
KINDS = {"add": "Wrong <b>Operator</b>", "mul": "Wrong Formula", "sound": "Wrong Formula"}
SECRET = "3 * 2"


def source(expression):
    return f"result=$(({expression}))\n"


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    root = tmp_path_factory.mktemp("defects4c")
    clone = root / "out_tmp_dirs/acme___calc/git_repo_dir"
    entries = []
    for name, (wrong, right) in BUGS.items():
        before = commit(clone, {f"{name}.py": source(wrong), "CMakeLists.txt": CHECK.format(name=name)})
        after = commit(clone, {f"{name}.py": source(right)}, "the secret answer")
        (clone / f"{name}.py").unlink()
        files, tests, kind = {"src": [f"{name}.py"]}, {"name": [name]}, {"name": KINDS[name]}
        entries.append(
            {"commit_before": before, "commit_after": after, "files": files, "unittest": tests, "type": kind}
        )
    entries.append(entries[0] | {"commit_after": "1" * 40})
    files = {
        "common_build_tpl.jinja": "{% if not is_rebuild %}cmake -G Ninja -B $1{% endif %}\n",
        "acme___calc/project.json": json.dumps({"main_repo": str(root / "nowhere")}),
        "acme___calc/bugs_list_new.json": json.dumps(entries),
    }
    write_tree(root / "defectsc_tpl/projects_v1", files)
    return root, {name: f"calc@{entry['commit_after'][:12]}" for name, entry in zip(BUGS, entries, strict=False)}


def is_grading(request):
    return "You compare a candidate patch" in request["messages"][0]["content"]


def model(request):
    """It mends `add` at the second step, and only ever misses `mul`."""
    system, task = (message["content"] for message in request["messages"][:2])
    if is_grading(request):
        return reply(json.dumps({"grade": "solved" if "4 + 2" in json.loads(task)["candidate"] else "unhelpful"}))
    if "You repair" not in system:
        return reply("Nothing to say.")
    name = re.search(r'"failing tests">\n(\w+)', task)[1]
    old, new = BUGS["add"] if name == "add" else ("3 + 2", "3 + 1")
    if "tools" not in request:
        edit = f"<<<<<<< SEARCH\n{source(old)}=======\n{source(new)}>>>>>>> REPLACE"
        return reply(f"Subject: calc: mend\n\nIt was wrong.\n\n```\n{name}.py\n{edit}\n```")
    steps = [
        call("bash", command="git log --all; ls -a; grep -r result . --include=*.py"),
        reply(
            None,
            tool_call("edit", {"path": f"{name}.py", "old": old, "new": new}),
            tool_call("submit", {"subject": "calc: mend", "explanation": "It was wrong."}),
        ),
        call("give_up"),
    ]
    return steps[step_of(request) - 1]


def client(home):
    # Where no engine listens, so that a developer's own Defects4C image is not found.
    return Kfcctl(home, DOCKER_HOST=f"unix://{home}/no-engine", KFC_MODEL_RETRIES=0)


@pytest.fixture(scope="module")
def finished(recipes, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    command = ("bench", "run", "defects4c", recipes[0], "--compare", "single-shot", "--price", "1000,1000", "--json")
    command += ("--no-review", "--no-challenge", "--parallel", 2, "--output", home / "page.html")
    with ModelServer(model) as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.delenv("KFC_NATS_URL", raising=False)
        patch.delenv("KFC_CACHE", raising=False)
        kfcctl = client(home)
        report = kfcctl.ok(*command, **server.env).json
        asked = list(server.requests)
        assert kfcctl.ok(*command, **server.env).json == report
        assert server.requests == asked
    return kfcctl, report, asked


def test_every_bug_is_counted_once_in_each_arm(finished):
    _, report, _ = finished
    for counts in report["counts"].values():
        assert {state: n for state, n in counts.items() if n} == {"scored": 2, "not-reproduced": 1, "unavailable": 1}
    full, single = report["rehearsal"]["full"], report["rehearsal"]["single-shot"]
    rates = {name: curve[0]["value"] for name, curve in full["overall"]["pass_at"].items()}
    assert rates == {"execution": 0.5, "unflagged": 0.5, "solved": 0.5} | dict.fromkeys(
        ("compilation", "localization", "all_files"), 1
    )
    assert full["execution_of_all"][0]["value"] == 0.25
    assert [point["value"] for point in full["by_step_cap"]] == [0, 0.5, 0.5]
    assert full["grades"] == single["grades"] == {"solved": 1, "unhelpful": 1}
    per_job = {name: estimate["value"] for name, estimate in single["overall"]["per_job"].items()}
    assert per_job == pytest.approx({"steps": 1, "tokens": 110, "dollars": 0.11})


def test_jobs_that_run_at_once_each_have_a_log_of_their_own(finished):
    kfcctl, report, _ = finished
    logs = {file.stem: file.read_text().splitlines() for file in kfcctl.home.glob("service-logs/*.jsonl")}
    named = {job: {json.loads(line).get("job") for line in lines} - {None} for job, lines in logs.items()}
    assert named == {job["job"]: {job["job"]} for job in report["jobs"] if job["job"]}


def test_a_scripted_run_is_no_fix_rate(finished):
    kfcctl, report, _ = finished
    assert report["measured"] is None
    said = kfcctl.ok("bench", "report", "defects4c", "--output", "again.html").out
    assert "Not a fix rate" in said and "%" not in said
    page = (kfcctl.home / "page.html").read_text()
    captions = re.findall(r"<(?:fig)?caption>(.*?)</", page, re.S)
    assert len(captions) > 5 and all("not a fix rate" in caption for caption in captions)
    assert "Wrong &lt;b&gt;Operator" in page and not re.search(r"<script|<b>|src=|href=", page)


def test_only_the_judge_sees_the_real_fix(finished, recipes):
    kfcctl, report, asked = finished
    others = json.dumps([request for request in asked if not is_grading(request)])
    hashes = [bug.partition("@")[2][:7] for bug in recipes[1].values()]
    assert not [secret for secret in (SECRET, "secret answer", "Wrong Formula", *hashes) if secret in others]
    assert SECRET in json.dumps(list(filter(is_grading, asked)))
    single = [request for request in asked if "with one reply" in request["messages"][0]["content"]]
    assert len(single) == 2 and all("result=$((" in request["messages"][1]["content"] for request in single)
    [graded] = kfcctl.events(report["jobs"][0]["job"], "PatchGraded")
    assert graded["grade"] == "solved"
    assert kfcctl.ok("memory", "list", "--json").out == ""


async def test_the_run_exports_as_training_data(finished):
    async def export(format, name):
        async with Client(home=kfcctl.home) as client:
            return await parquet.write(await client.session(), format, [name], Path(f"kfc-{format}.parquet"))

    kfcctl, report, _ = finished
    assert kfcctl.ok("export", "bench:defects4c", "--format", "sft", "--json").json["rows"] == 2
    for row in pq.read_table("kfc-sft.parquet").to_pylist():
        assert row["messages"][-1]["role"] == "assistant" and "4 + 2" in row["messages"][-1]["content"]
    assert await export("rl", "all") == (4, {"no model replied": 2})
    rows = pq.read_table("kfc-rl.parquet").to_pylist()
    assert sorted(row["reward"] for row in rows) == [0.1, 0.1, 1, 1]
    assert len({(row["extra_info"]["index"], row["reward"]) for row in rows}) == 2
    for row in rows:
        assert [message["role"] for message in row["prompt"]] == ["system", "user"]
        assert ("4 + 2" in row["reward_model"]["ground_truth"]) == (row["reward"] == 1)
    missed = next(job["job"] for job in report["jobs"] if job["verdict"] == "nonefix")
    with pytest.raises(BadInput, match="no patch passed"):
        await export("sft", missed)
    assert pq.read_table("kfc-sft.parquet").num_rows == 2


def test_a_run_goes_on_after_a_kill_and_an_outage(recipes, tmp_path):
    kfcctl = client(tmp_path)
    command = (
        "bench",
        "run",
        "defects4c",
        recipes[0],
        "--only",
        recipes[1]["add"],
        "--no-memory",
        "--no-review",
        "--no-challenge",
    )
    with ModelServer([model, HANG]) as server, kfcctl.started(*command, **server.env) as running:
        running.wait_for(lambda: len(server.requests) == 2, "the second request")
        running.process.kill()
    with ModelServer(lambda request: error(500, "down") if is_grading(request) else model(request)) as server:
        assert kfcctl(*command, **server.env).status == 3
        assert [step_of(request) for request in server.requests if not is_grading(request)] == [2]
    with ModelServer(model) as server:
        other = kfcctl(*command, "--max-steps", 7, **server.env)
        assert other.status == 2 and "steps 40, not 7" in other.err
        [job] = kfcctl.ok(*command, "--json", **server.env).json["jobs"]
        assert list(map(is_grading, server.requests)) == [True]
    assert (job["verdict"], job["grade"], job["steps"]) == ("plausible", "solved", 2)


@pytest.mark.parametrize(
    ("text", "grade"),
    [
        (
            'Like {this}: {"grade": "solved"}. No:\n```json\n{"reason": "a leak", "grade": "New errors"}\n```',
            "new-errors",
        ),
        ('{"grade": "Fully solved"}', "solved"),
        ('{"grade": "not solved"}', None),
        ("solved", None),
    ],
)
def test_a_grade_is_read_or_refused(text, grade):
    assert read_grade(text)[0] == grade


def test_check_names_a_recipe_that_cannot_run(tmp_path):
    good = {"commit_before": "a" * 40, "commit_after": "b" * 40, "files": {"src": ["a.c"]}, "unittest": {"name": "t"}}
    bugs = [good, good | {"commit_after": "c" * 40, "files": {"src": ["../a.c"]}}, {}]
    files = {
        "common_build_tpl.jinja": "make\n",
        "acme___calc/project.json": '{"main_repo": "nowhere"}',
        "acme___calc/bugs_list_new.json": json.dumps(bugs),
    }
    write_tree(tmp_path / "set/projects_v1", files)
    *rows, total = Kfcctl(tmp_path / "home").ok("bench", "check", "defects4c", str(tmp_path / "set")).out.splitlines()
    assert [row.split()[1] for row in rows] == ["yes", "no:", "no:"] and total.startswith("1 of 3")
    assert "outside its project" in rows[1] and "names no commit" in rows[2]
