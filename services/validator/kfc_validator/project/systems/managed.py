"""Systems of the JVM and .NET."""

import shlex
from pathlib import Path

from kfc_schemas.project import Plan
from kfc_validator.project.systems.common import has, plan, step


def maven(root: Path) -> Plan:
    mvn = "mvn --offline --batch-mode"
    reports = ("**/target/surefire-reports/TEST-*.xml",)
    # In a build of several modules, all but one lack the test.
    lenient = "-DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false"
    return plan(
        "maven",
        build=[step(f"{mvn} test -DskipTests")],
        target=step(f"{mvn} test {lenient} -Dtest={{test_id}}", selector="maven", report_files=reports),
        suite=step(f"{mvn} --fail-at-end test", report_files=reports),
        needs=["java"],
    )


def gradle(root: Path) -> Plan:
    command = f"{'./gradlew' if has(root, 'gradlew') else 'gradle'} --offline --no-daemon --console=plain"
    # --tests fails in each subproject that lacks the test, so the test is picked from the whole suite's results.
    test = step(
        f"{command} --continue --no-build-cache cleanTest test", report_files=("**/test-results/**/TEST-*.xml",)
    )
    return plan("gradle", build=[step(f"{command} testClasses")], suite=test, needs=["java"])


def dotnet(root: Path) -> Plan | None:
    patterns = ("*.sln", "*.slnx", "*.csproj", "*.fsproj", "*.vbproj")
    found = next((path for pattern in patterns for path in sorted(root.glob(pattern))), None)
    if found is None:
        return None
    project = shlex.quote(f"./{found.name}")
    env = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1", "MSBUILDDISABLENODEREUSE": "1"}
    test = f"dotnet test {project} --no-build --logger trx --results-directory {{reports}}"
    return plan(
        "dotnet",
        # With a folder as the only source, packages come from the local cache or not at all.
        setup=[step(f"dotnet restore {project} --source . -p:NuGetAudit=false", env=env)],
        build=[step(f"dotnet build {project} --no-restore -p:UseSharedCompilation=false", env=env)],
        target=step(f"{test} --filter {{test_id}}", env=env, selector="dotnet"),
        suite=step(test, env=env),
    )
