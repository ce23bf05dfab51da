"""Failures that come of what the user's shell has and the tests' environment lacks. No patch could mend those."""

import os
import re
from pathlib import Path

from kfc_schemas.project import Environment
from kfc_validator.project import packages
from kfc_validator.project.environments import ProjectSettings, host_search_path
from kfc_workspace.confine import ENVIRONMENT

_NOT_SET = re.compile(
    r"(?im)^(?:E +)?KeyError: .*|^.*(?:unbound variable|parameter (?:null or )?not set)$"
    r"|^(?:E +)?[\w.]*(?:error|exception|ImproperlyConfigured|panic|fatal)\b.*"
    r"(?:environment|env var|not set|unset|must be set|is required|missing|not defined).*"
)
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]+\b")
# Ours, which the tests must never get, and those that any shell has.
_NOT_MEANT = re.compile(r"(KFC|OPENAI|OTEL)_.*|PWD|OLDPWD|SHLVL")
_NO_MODULE = re.compile(r"(?m)^(?:E +)?ModuleNotFoundError: No module named '(\w+)")


def lack(output: str, environment: Environment) -> str | None:
    """`output` is that of the unpatched targets."""
    if environment.backend == "current" or ProjectSettings.load().nats_url:
        return None
    for name in _VARIABLE.findall("\n".join(_NOT_SET.findall(output))):
        if name in os.environ and name not in (*environment.variables, *ENVIRONMENT) and not _NOT_MEANT.fullmatch(name):
            return (
                f"the tests need {name}, which is in your shell's environment but not theirs; pass --env {name}=VALUE"
            )
    own = environment.project and environment.backend == "local" and packages.own_environment(Path(environment.project))
    if own and own not in host_search_path(environment):
        for name in _NO_MODULE.findall(output):
            if any(any(site.glob(f"{name}*")) for site in packages.site_packages([own])):
                return f"the tests need {name} from {own.parent}, which is not their environment; install pytest there"
    return None
