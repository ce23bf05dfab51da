"""KFC as a library. docs/library.md shows how it is used."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kfc.arguments import Bisect as Bisect
    from kfc.arguments import Check as Check
    from kfc.arguments import Kernel as Kernel
    from kfc.arguments import Project as Project
    from kfc.arguments import Repair as Repair
    from kfc.arguments import Reproduce as Reproduce
    from kfc.arguments import Validate as Validate
    from kfc.client import Client as Client
    from kfc.handle import JobHandle as JobHandle
    from kfc.history import search_history as search_history
    from kfc.result import Result as Result
    from kfc.triage import triage_log as triage_log
    from kfc_bus.progress import Notice as Notice
    from kfc_schemas.errors import BadInput as BadInput
    from kfc_schemas.errors import InfrastructureError as InfrastructureError
    from kfc_schemas.spec import Limits as Limits
    from kfc_schemas.spec import Price as Price
    from kfc_schemas.values import Verdict as Verdict

# Each is loaded when it is first used, since a short command needs few of them.
_EXPORTS = {
    "kfc.arguments": ("Bisect", "Check", "Kernel", "Project", "Repair", "Reproduce", "Validate"),
    "kfc.client": ("Client",),
    "kfc.handle": ("JobHandle",),
    "kfc.history": ("search_history",),
    "kfc.result": ("Result",),
    "kfc.triage": ("triage_log",),
    "kfc_bus.progress": ("Notice",),
    "kfc_schemas.errors": ("BadInput", "InfrastructureError"),
    "kfc_schemas.spec": ("Limits", "Price"),
    "kfc_schemas.values": ("Verdict",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'kfc' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)
