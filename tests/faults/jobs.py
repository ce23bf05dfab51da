"""Tiny shell projects, one for each verdict, and a scripted model that tries the candidate fix in each."""

import json
import threading
import time
from collections import Counter

from tests.support.model_server import is_challengers, reply, step_of, tool_call

_RIGHT = "add() { echo $(($1 + $2)); }\nmul() { echo $(($1 * $2)); }\n"
_BUGGY = _RIGHT.replace("$1 + $2", "$1 - $2")
_CANDIDATES = {
    "plausible": (_BUGGY, _RIGHT),
    "nonefix": (_BUGGY, _RIGHT.replace("$1 + $2", "$2 - $1")),
    "noisefix": (_BUGGY, _RIGHT.replace("$1 * $2", "$1 * $1")),
    "no-patch": (_BUGGY, _BUGGY),
    "invalid": (_RIGHT, _RIGHT),
}
VERDICTS = tuple(_CANDIDATES)

# The target takes any name. A name for each job makes each job's requests to the model its own.
_TESTS = """\
sleep {seconds}
. ./calc.sh
check() {{ if [ "$2" = "$3" ]; then echo "PASS: $1"; else echo "FAIL: $1"; status=1; fi; }}
check "${{1:-add}}" "$(add 1 2)" 3
[ -n "$1" ] || check mul "$(mul 2 3)" 6
exit ${{status:-0}}
"""
_CONTRACT = {
    "schema_version": 2,
    "target_test": [["sh", "tests/run.sh", "{test_id}"]],
    "regression_test": [["sh", "tests/run.sh"]],
}
_STEPS = (
    ("bash", {"command": "sleep 0.2; cp candidate.sh calc.sh"}),
    ("submit", {"subject": "calc: add, not subtract", "explanation": "The sign was wrong."}),
    ("give_up", {"reason": "There is no other candidate."}),
)
_CHALLENGE = (("compare", {"program": '. ./calc.sh; [ "$(add 4 5)" = 9 ]'}), ("give_up", {"reason": "It adds."}))
_OPINION = json.dumps({"verdict": "accept", "root_cause": "A wrong sign.", "experience": "The sign was wrong."})
_THINKING_SECONDS = 0.2


def project(verdict, test_seconds=0.1):
    source, candidate = _CANDIDATES[verdict]
    tests = _TESTS.format(seconds=test_seconds)
    return {"calc.sh": source, "candidate.sh": candidate, "tests/run.sh": tests, ".kfc.json": json.dumps(_CONTRACT)}


class Model:
    """A script for `ModelServer`. A reply's output tokens are its serial number, by which the log names its call."""

    def __init__(self):
        self._lock = threading.Lock()
        self._asked = []
        self._times_asked = Counter()

    def __call__(self, request):
        with self._lock:
            self._asked.append(json.dumps(request["messages"]))
            self._times_asked[self._asked[-1]] += 1
            usage = {"prompt_tokens": 100, "completion_tokens": len(self._asked)}
        time.sleep(_THINKING_SECONDS)
        if not request.get("tools"):
            return reply(_OPINION, usage=usage)
        steps = _CHALLENGE if is_challengers(request) else _STEPS
        return reply(None, tool_call(*steps[min(step_of(request), len(steps)) - 1]), usage=usage)

    @property
    def calls(self):
        return len(self._asked)

    def times_asked(self, serial):
        """How often the request was made that got this reply."""
        return self._times_asked[self._asked[serial - 1]]
