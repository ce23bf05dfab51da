"""Systems that compile to machine code."""

import re
from pathlib import Path

from kfc_schemas.project import Plan
from kfc_validator.project.systems.common import BUILD, has, plan, step, text_of

# A hand-written test target has no report format. These are what such targets commonly print.
_SAYS_TESTS_RAN = (
    r"(?im)^\s*(?:ok|pass(?:ed)?|fail(?:ed)?)\b|\b(?:ok|pass(?:ed)?)[.!]?\s*$"
    r"|\b(?:all|[1-9]\d*) (?:\d+ )?(?:(?:tests?|checks?|assertions?) )?(?:passed|ok|succeeded)\b"
    r"|\btests? (?:passed|failed)\b|\bassertion\b.*\bfailed\b"
)
_SAYS_ONE_FAILED = (
    r"(?m)^\s*(?:not ok|FAIL(?:ED)?)\b(?!:? +0\b)|\bFAIL(?:ED)?[.!]?\s*$"
    r"|(?i:\b[1-9]\d* (?:(?:tests?|checks?) )?(?:failed|failures?)\b(?![:=] *0\b))"
)
_HAND_WRITTEN = {"evidence_pattern": _SAYS_TESTS_RAN, "failure_pattern": _SAYS_ONE_FAILED}


def cmake(root: Path) -> Plan:
    configure = f"cmake -S . -B {BUILD} -DBUILD_TESTING=ON -DFETCHCONTENT_FULLY_DISCONNECTED=ON"
    ctest = "ctest --output-on-failure --no-tests=error --output-junit {reports}/ctest.xml"
    return plan(
        "cmake",
        setup=[step(configure)],
        build=[step(f"cmake --build {BUILD}")],
        target=step(f"{ctest} -R {{test_id}}", cwd=BUILD, selector="regex"),
        suite=step(ctest, cwd=BUILD),
    )


def meson(root: Path) -> Plan:
    test = f"meson test -C {BUILD} --print-errorlogs"
    return plan(
        "meson",
        setup=[step(f"meson setup {BUILD} --wrap-mode=nodownload")],
        build=[step(f"meson compile -C {BUILD}")],
        target=step(f"{test} {{test_id}}", selector="meson"),
        suite=step(test),
        needs=["ninja"],
    )


def autotools(root: Path) -> Plan:
    generate = [] if has(root, "configure") else [step("autoreconf --install")]
    # TESTS=ID would reach every subfolder's Makefile, and fail in all but one.
    return plan(
        "autotools",
        setup=[*generate, step("sh ./configure")],
        build=[step("make")],
        suite=step("make -k check", env={"VERBOSE": "1"}, **({} if has(root, "Makefile.am") else _HAND_WRITTEN)),
    )


def make(root: Path) -> Plan | None:
    rules = re.findall(r"(?m)^([^\s:#=.][^:#=\n]*)::?(?![:=])", text_of(root, "GNUmakefile", "makefile", "Makefile"))
    targets = [name for rule in rules for name in rule.split()]
    goal = _test_goal(targets)
    if goal is None:
        return None
    # Where the default goal is the tests, a failing test would pass for a failed build.
    build = [] if targets[0] == goal else [step("make")]
    return plan("make", build=build, suite=step(f"make -k {goal}", **_HAND_WRITTEN))


def ninja(root: Path) -> Plan | None:
    text = text_of(root, "build.ninja")
    goal = _test_goal([name for rule in re.findall(r"(?m)^build ([^:\n]+):", text) for name in rule.split()])
    if goal is None:
        return None
    # With no `default`, Ninja builds everything, and that runs the tests.
    build = [step("ninja")] if re.search(r"(?m)^default ", text) else []
    return plan("ninja", build=build, suite=step(f"ninja -k 0 {goal}", **_HAND_WRITTEN))


def _test_goal(targets: list[str]) -> str | None:
    return next((goal for goal in ("test", "check", "tests") if goal in targets), None)


def cargo(root: Path) -> Plan:
    test = "cargo test --offline --workspace"
    return plan(
        "cargo",
        build=[step(f"{test} --no-run")],
        target=step(f"{test} --no-fail-fast {{test_id}}", selector="cargo"),
        suite=step(f"{test} --no-fail-fast"),
        needs=["rustc"],
    )


def go(root: Path) -> Plan:
    offline = {"GOPROXY": "off", "GOTOOLCHAIN": "local"}
    test = "go test -v -count=1"
    return plan(
        "go",
        # Each run starts from the build, so the tests are compiled there. One that does not compile fails later.
        build=[step("go build ./...", env=offline), step("sh -c 'go test -exec=true ./... || true'", env=offline)],
        target=step(f"{test} -run {{test_id}} ./...", env=offline, selector="go"),
        suite=step(f"{test} ./...", env=offline),
    )


def swiftpm(root: Path) -> Plan:
    test = "swift test --skip-build --disable-automatic-resolution --parallel --xunit-output {reports}/swift.xml"
    return plan(
        "swiftpm",
        build=[step("swift build --build-tests --disable-automatic-resolution")],
        target=step(f"{test} --filter {{test_id}}", selector="swift"),
        suite=step(test),
    )


def bazel(root: Path) -> Plan:
    # --batch leaves no server behind.
    offline = "--experimental_repository_disable_download --color=no --curses=no"
    test = f"bazel --batch test {offline} --keep_going --test_output=errors --cache_test_results=no"
    return plan(
        "bazel",
        build=[step(f"bazel --batch build {offline} //...")],
        target=step(f"{test} -- {{test_id}}"),
        suite=step(f"{test} //..."),
    )
