"""Repositories of the shell calculator, whose `add` goes wrong somewhere."""

from tests.project.samples import SHELL
from tests.support.trees import commit

RIGHT = "add() { echo $(($1 + $2)); }\n\n\n\n\nmul() { echo $(($1 * $2)); }\n"
WRONG = RIGHT.replace("$1 + $2", "$1 - $2")
GUILTY = 'calc: "tidy" <add>'


def history(folder, changes, start=SHELL | {"calc.sh": RIGHT}, length=12):
    """`changes` has the files of some commits, by number. Returns all ids, from the good one."""
    ids = [commit(folder, start, "start")]
    for number in range(1, length + 1):
        files = changes.get(number, {"notes": f"{number}\n"})
        ids.append(commit(folder, files, GUILTY if files.get("calc.sh") == WRONG else f"change {number}"))
    return ids
