"""What a patch is put through once the tests pass with it, until one check refutes or doubts it.

A check is a module with a function of this type, and its name in `CHECKS`.
"""

from collections.abc import AsyncIterator, Callable

from kfc_validator.findings import Finding
from kfc_validator.project.checks import compiled, original_tests
from kfc_validator.project.judging import Passing

CHECKS: tuple[Callable[[Passing], AsyncIterator[Finding]], ...] = (original_tests.check, compiled.check)
