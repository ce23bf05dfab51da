"""A selftest, chosen, built and run on the lab's real kernel."""

import copy

import pytest
from msgspec.structs import replace

from kfc_schemas.spec import RunPolicy
from kfc_validator.kernel import checks
from kfc_validator.kernel.checks.selftests import Selftests
from tests.support import lab

pytestmark = [pytest.mark.kernel, pytest.mark.timeout(lab.KERNEL_TIMEOUT)]


async def test_a_fix_that_also_breaks_close_range_is_a_regression(job, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", (Selftests(),))
    job = copy.deepcopy(job)
    # So that a busy machine has the time too. The check ends with its first refutation.
    job.change(lambda spec: replace(spec, target=replace(spec.target, policy=RunPolicy(effort="thorough"))), at=0)
    leaves_the_last = lab.diff_of("fs/file.c", [("fd, max_fd - fd + 1);", "fd, max_fd - fd);")])
    done = await job.validate(lab.patch("right-fix") + leaves_the_last)
    assert done.verdict == "regression"
    assert "the selftest core/close_range_test passed in global.close_range_cloexec" in done.reason
