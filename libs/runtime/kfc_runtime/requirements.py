"""What a part of KFC needs from the machine. `kfcctl doctor` checks these."""

from collections.abc import Callable
from dataclasses import dataclass, field

from kfc_runtime.process import find_program


@dataclass(frozen=True)
class Requirement:
    name: str
    package: str
    """The Debian package that provides it."""
    purpose: str
    problem: Callable[[], str | None]
    """Says what is wrong, or None when all is well."""
    kernel_only: bool = False
    optional: bool = False
    """Only some jobs need it, and they say so."""
    package_helps: Callable[[], bool] = field(default=lambda: True)
    """If it would not, the problem names its own remedy."""


def program(name: str, package: str, purpose: str) -> Requirement:
    return Requirement(name, package, purpose, lambda: None if find_program(name) else "not installed")
