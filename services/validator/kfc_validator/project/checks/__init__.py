"""What a patch is put through once the tests pass with it, until one check refutes or doubts it.

A check is a module with a function of this type, and its name in `CHECKS` or `FURTHER`.
"""

from collections.abc import AsyncIterator, Callable

from kfc_validator.findings import Finding
from kfc_validator.project.checks import compiled, coverage, original_tests
from kfc_validator.project.judging import Passing

Check = Callable[[Passing], AsyncIterator[Finding]]

CHECKS: tuple[Check, ...] = (original_tests.check,)
FURTHER: tuple[Check, ...] = (coverage.check, compiled.check)
"""These come after the others, and `--quick` leaves them out."""
