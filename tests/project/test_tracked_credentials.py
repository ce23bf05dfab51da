"""A committed file of credentials is there for the tests, and stays out of the log."""

import subprocess

from tests.project.jobs import Job
from tests.support.trees import write_tree

PASSWORD = "w9Xq2LrT7vKd4ZpB"


async def test_a_test_that_prints_a_committed_password_does_not_put_it_in_the_log(tmp_path):
    files = {
        ".env": f"DB_PASSWORD={PASSWORD}\n",
        "Makefile": 'test:\n\t@cat .env; sh login.sh && echo "PASS: login" || { echo "FAIL: login"; false; }\n',
        "login.sh": ". ./.env; test ${#DB_PASSWORD} = 15\n",
    }
    tree = write_tree(tmp_path / "project", files)
    commit = "git init -q && git add -f . && git -c user.name=a -c user.email=a@example.org commit -qm start"
    subprocess.run(commit, shell=True, cwd=tree, check=True)
    job = await Job.start(tmp_path / "home", tree, "login")
    done = await job.validate({"login.sh": files["login.sh"].replace("15", "16")})
    assert (done.verdict, "DB_PASSWORD=" in job.baseline.detail) == ("plausible", True)
    logged = [*job.blobs.stored.values(), repr((job.baseline, done)).encode()]
    assert not any(PASSWORD.encode() in each for each in logged)
