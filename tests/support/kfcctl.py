"""Running the installed `kfcctl` as a user does, with a state folder of the test's own."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.nats_server import wait_until

PROGRAM = Path(sys.executable).with_name("kfcctl")
_ENV = shutil.which("env")


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Running:
    def __init__(self, argv, env):
        self._out, self._err = (tempfile.TemporaryFile() for _ in range(2))  # noqa: SIM115
        # A suite that was started in the background ignores SIGINT, and so would a wrapper that `stop` sends it to.
        argv = [_ENV, "--default-signal=INT", *argv]
        self.process = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=self._out, stderr=self._err)

    @property
    def out(self):
        return _text(self._out)

    @property
    def err(self):
        return _text(self._err)

    def wait_for(self, condition, what, seconds=3000):
        def met():
            assert self.process.poll() is None, f"kfcctl ended before {what}:\n{self.err}"
            return condition()

        return wait_until(met, seconds, what)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def finish(self):
        return Result(self.process.wait(), _text(self._out), self.err)

    def stop(self):
        self.process.send_signal(2)
        try:
            self.process.wait(60)
        finally:
            self.process.kill()


class Kfcctl:
    def __init__(self, home, program=PROGRAM, **env):
        self.home = Path(home)
        self.program = program
        self.env = {"KFC_HOME": home, **env}

    def __call__(self, *args, stdin=b"", **env):
        done = subprocess.run(self._argv(args), env=self._env(env), input=stdin, capture_output=True, check=False)
        return Result(done.returncode, done.stdout.decode(errors="surrogateescape"), done.stderr.decode())

    def ok(self, *args, **options):
        result = self(*args, **options)
        assert result.status == 0, f"{result.out}\n{result.err}"
        return result

    @contextlib.contextmanager
    def started(self, *args, **env):
        running = Running(self._argv(args), self._env(env))
        try:
            yield running
        finally:
            running.stop()

    def events(self, job, kind=None):
        return [event for event in self.ok("log", job, "--json").json_lines if kind in (None, event["type"])]

    def _argv(self, args):
        return [self.program, *map(str, args)]

    def _env(self, extra):
        return {**os.environ, **{name: str(value) for name, value in {**self.env, **extra}.items()}}


def alive(processes):
    def runs(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if runs(process)]


def _text(file):
    return os.pread(file.fileno(), 1 << 24, 0).decode(errors="replace")
