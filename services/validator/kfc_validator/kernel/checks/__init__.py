"""All that a patch is asked besides whether it stops the crash. A new check is a module here and a name in `CHECKS`."""

from kfc_validator.kernel.checks.calls import Calls
from kfc_validator.kernel.checks.checkpatch import Checkpatch
from kfc_validator.kernel.checks.coverage import Coverage
from kfc_validator.kernel.checks.error_paths import ErrorPaths
from kfc_validator.kernel.checks.kunit import KUnit
from kfc_validator.kernel.checks.leftovers import Leftovers
from kfc_validator.kernel.checks.masks import Masks
from kfc_validator.kernel.checks.neighbours import MoreNeighbours, Neighbours
from kfc_validator.kernel.checks.new_leaks import NewLeaks
from kfc_validator.kernel.checks.new_warnings import NewWarnings
from kfc_validator.kernel.checks.prints import Prints
from kfc_validator.kernel.checks.regression import Regression
from kfc_validator.kernel.checks.same_kernel import SameKernel
from kfc_validator.kernel.checks.selftests import Selftests
from kfc_validator.kernel.checks.whole_config import WholeConfig
from kfc_validator.kernel.trial import Check

CHECKS: tuple[Check, ...] = (
    Masks(),
    Calls(),
    NewLeaks(),
    Regression(),
    SameKernel(),
    NewWarnings(),
    Checkpatch(),
    Prints(),
    WholeConfig(),
    Coverage(),
    Neighbours(),
    Selftests(),
    Leftovers(),
    ErrorPaths(),
    KUnit(),
    MoreNeighbours(),
)
"""Findings count in this order, whenever they came. The further checks work in it too, the likeliest first."""
