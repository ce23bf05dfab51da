"""Building one commit of a project, and running the job's failing tests on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from kfc_bus.service import Work
from kfc_crash.report import Suspect
from kfc_runtime.home import Home
from kfc_schemas.events import ProbeRequested
from kfc_schemas.project import Findings, Plan
from kfc_text.showing import listed, readable
from kfc_validator.bisection.probing import Count
from kfc_validator.project import verdict
from kfc_validator.project.builds import Builds
from kfc_validator.project.review.paths import is_code, is_test, scripts_of
from kfc_validator.project.validation import builds_of, findings_before
from kfc_workspace.commits import Commits
from kfc_workspace.scan import Change
from kfc_workspace.threads import in_thread
from kfc_workspace.trees import TreeStore
from kfc_workspace.workspace import Workspace

_MAX_SUSPECTS = 8
_AS_GOOD_AS_ALWAYS = 100
"""A build that has failed once is believed, as if it had this often."""
_TEST_AFFIX = re.compile(r"(?i)^tests?[_-]?|[_.-]?(?:tests?|spec)$")
_ERROR = re.compile(
    r"(?m)^(?:E +|\s*)(?:[\w.]+\.)?(\w*(?:Error|Exception))\b(?::| \[|$)|^\S+:\d+: (\w*(?:Error|Exception))$"
    r"|ERROR: (\w+Sanitizer: [\w-]+)|\b(Assertion) .* failed|(?i:\b(syntax error|command not found)\b)"
)


@dataclass(frozen=True)
class Project:
    home: Home
    work: Work

    def keeps(self, path: str) -> bool:
        """The tests are the reproducer, and may be newer than the bug."""
        task, plan = self.work.job.bisect, self.work.job.project_baseline.plan
        assert task and plan
        return not task.own_tests and is_kept(path, plan)

    async def suspects(self) -> Sequence[Suspect]:
        """The files that the failure names, and those that the failing tests' files are named after."""
        job = self.work.job
        tree = await TreeStore(self.home.cache).open(job.spec.source, self.work.blobs)
        named = [place.file for place in job.project_baseline.locations]
        tests = [*filter(is_test, named), *(name.partition("::")[0] for name in self._failing)]
        stems = {_TEST_AFFIX.sub("", PurePosixPath(path).stem) for path in tests}
        paths = (PurePosixPath(readable(path)) for path in await in_thread(tree.manifest))
        named += [str(path) for path in paths if path.stem in stems and is_code(path.name)]
        files = [path for path in dict.fromkeys(named) if not is_test(path)][:_MAX_SUSPECTS]
        return [Suspect(path, "", 1 / len(files), "") for path in files]

    async def baseline_runs(self) -> tuple[int, int]:
        if not self.work.job.project_baseline.findings:
            return _AS_GOOD_AS_ALWAYS, 0
        before = await findings_before(self.work)
        failures = max((before.failures.get(name, before.runs) for name in self._failing), default=before.runs)
        return failures, before.runs - failures

    async def run(self, commits: Commits, request: ProbeRequested, tree: str, count: Count) -> None:
        before, baseline = await findings_before(self.work), self.work.job.project_baseline
        builds = await builds_of(self.home, self.work, before)
        async with builds.storage.scratch() as folder:
            workspace = Workspace(builds.tree, folder)
            workspace.put(await commits.files(commits.history.commit, tree, self.keeps))
            changes = await workspace.changes()
        if not baseline.findings:
            await self._build_only(builds, changes, request.commit[:12], count)
            return
        errors = _errors(await self.work.blobs.get(baseline.failure_output)) if baseline.failure_output else set()
        async with builds.trial(changes, request.commit[:12]) as built:
            if built.failure:
                count.odd.append(f"does not build: {built.failure.cause}")
                count.log = built.failure.finished.output
            while not (built.failure or count.is_enough):
                async with built.anew() as trial:
                    now = await trial.test(list(before.targets), with_suite=before.needs_suite or not before.targets)
                self._count(builds.course.plan, before, now, errors, b"\n".join(trial.outputs.values()), count)

    async def _build_only(self, builds: Builds, changes: Sequence[Change], name: str, count: Count) -> None:
        """For a job whose failure is that the project does not build. Only the same error is the same failure."""
        assert self.work.job.baseline
        reason = re.sub(r"\d+", "", self.work.job.baseline.reason)
        while not (count.is_enough or count.odd):
            async with builds.trial(changes, name) as built:
                failure = built.failure
            count.log = failure.finished.output if failure else count.log
            if failure is None:
                count.clean += 1
            elif re.sub(r"\d+", "", failure.cause) in reason:
                count.failures += 1
            else:
                count.odd.append(f"does not build, for another reason: {failure.cause}")

    def _count(
        self, plan: Plan, before: Findings, now: Findings, errors: set[str], output: bytes, count: Count
    ) -> None:
        if before.targets:
            standings = {name: verdict.standing_before(plan, name, now) for name in self._failing}
        else:
            assert before.suite and now.suite
            standings = verdict.standings_in_suite(plan, before.suite, now.suite)
        if set(standings.values()) == {"passed"}:
            count.clean += 1
            return
        count.log = count.log if count.failures else output
        failed = [name for name, standing in standings.items() if standing == "failed"]
        then, ways = _ways(plan, before, failed), _ways(plan, now, failed)
        if not failed:
            count.odd.append(f"does not run {listed([name for name in standings if standings[name] != 'passed'])}")
        elif then.isdisjoint(ways) or (_errors(output) and errors.isdisjoint(_errors(output))):
            how = listed(sorted(_errors(output) - errors)) or listed(sorted({" ".join(way).strip() for way in ways}))
            count.odd.append(f"fails in another way: {how}")
        else:
            count.failures += 1

    @property
    def _failing(self) -> list[str]:
        return [name for name, standing in self.work.job.project_baseline.targets.items() if standing == "failed"]


def is_kept(path: str, plan: Plan | None = None) -> bool:
    """A test's build file must fit the commit's other files."""
    is_build_file = PurePosixPath(path).name.lower().startswith(("cmakelists.", "makefile", "meson.build"))
    return (is_test(path) and not is_build_file) or bool(plan and path in scripts_of(plan))


def _ways(plan: Plan, findings: Findings, targets: Sequence[str]) -> set[tuple[str, str]]:
    """Each result that fails, and how. A file that cannot be loaded has a name of its own."""
    ways = set()
    for target in targets:
        for tally in filter(None, (findings.targets.get(target), findings.suite)):
            own = verdict.own_tests(plan, target, tally)
            names = [name for name, outcome in own.items() if outcome == "failed"]
            if names or (not own and tally is findings.targets.get(target, tally)):
                ways |= {(name, verdict.manner(tally)) for name in names or verdict.failed_in(tally) or [""]}
    return ways


def _errors(output: bytes) -> set[str]:
    """Their kinds. The rest of a message changes with the code around the bug."""
    return {"".join(kinds) for kinds in _ERROR.findall(readable(output))}
