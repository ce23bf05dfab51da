import gzip
import re
from pathlib import Path

import pytest
from pydantic import create_model

from kfc import Project
from kfc.inputs import Inputs, KernelFiles
from kfc.seat import take_turn
from kfc_bus.tools import run_tool
from kfc_schemas import sizes
from kfc_schemas.errors import BadInput
from kfc_schemas.events import ToolCall
from tests.support.memory import MemoryBlobs


def test_the_docs_state_every_limit_and_no_other():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    stated = re.findall(r"^\|[^|]+\| ([\d,]+)(?: ([KMG]iB))? \|", page, re.MULTILINE)
    numbers = [int(number.replace(",", "")) * getattr(sizes, unit.upper(), 1) for number, unit in stated]
    assert sorted(numbers) == sorted(value for name, value in vars(sizes).items() if name.startswith("MAX_"))


READERS = {
    "report": lambda small, large: KernelFiles(small, small, large),
    "reproducer": lambda small, large: KernelFiles(small, large),
    "config": lambda small, large: KernelFiles(large, small),
    "patch": lambda small, large: Inputs().add_patch(large),
    "failure output": lambda small, large: Project(failure_output=large).read(),
}


@pytest.mark.parametrize("what", READERS)
def test_a_file_of_any_size_is_refused_without_being_read_whole(what):
    Path("small").write_text("x")
    with Path("large").open("wb") as file:
        file.truncate(64 * sizes.GIB)
    with pytest.raises(BadInput, match=f"the {what} large is larger than the limit of 32 MiB"):
        READERS[what](Path("small"), Path("large"))


@pytest.mark.parametrize("what", READERS)
def test_a_small_file_that_unpacks_to_too_much_is_refused(what):
    limit = 64 if what == "patch" else 32
    Path("small").write_text("x")
    Path("packed").write_bytes(gzip.compress(bytes(sizes.MIB)) * (limit + 1))
    with pytest.raises(BadInput, match=f"the {what} packed unpacks to more than the limit of {limit} MiB"):
        READERS[what](Path("small"), Path("packed"))


def test_a_file_that_grows_past_the_limit_as_text_is_refused(monkeypatch):
    monkeypatch.setattr("kfc.inputs.MAX_FILE_BYTES", 1000)
    Path("output").write_bytes(b"\xff" * 300)
    with pytest.raises(BadInput, match="once it is read as text"):
        Project(failure_output=Path("output")).read()


async def test_a_calls_arguments_count_in_bytes():
    with pytest.raises(BadInput, match="256 KiB"):
        await take_turn(None, "job", 1, "bash", ["é" * (sizes.MAX_ARGUMENT_BYTES // 2 + 1)], "")


async def test_what_is_read_and_stored_of_a_tools_output_is_within_the_limits():
    class Loud:
        name, Args = "loud", create_model("Args")

        async def __call__(self, args):
            return "€" * (sizes.MAX_CAPTURE_BYTES // 2)

    result = await run_tool([Loud()], ToolCall(attempt=1, step=1, index=0, name="loud", arguments=""), MemoryBlobs())
    assert sizes.MAX_OUTPUT_CHARS - 100 < len(result.output) <= sizes.MAX_OUTPUT_CHARS
    assert sizes.MAX_CAPTURE_BYTES - 100 < result.full_output.size <= sizes.MAX_CAPTURE_BYTES
