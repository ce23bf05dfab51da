"""Adding the other system calls that the code in question serves, with arguments guessed from their names. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kfc_validator.kernel.neighbours.plans import AFTER, BEFORE, ON_RESULT, Call, Variant, inserted
from kfc_validator.kernel.neighbours.signatures import SIGNATURES, arguments_of, call_numbers, gives_descriptor
from kfc_validator.kernel.neighbours.survey import Survey, is_worth_varying
from kfc_validator.kernel.neighbours.variants import dropped, named

_DEFINED = re.compile(r"(?m)^SYSCALL_DEFINE\d\((\w+)([^)]*)\)")
_DECLARED = re.compile(r"(?m)^asmlinkage long sys_(\w+)\(([^)]*)\)")
_SIZE = re.compile(r"len|size|sz|count|^nr|^n[a-z]*s$")


class Parameter(NamedTuple):
    kind: str
    name: str


Prototypes = Mapping[str, Sequence[Parameter]]


def defined_in(source: str) -> dict[str, list[Parameter]]:
    fields = {name: rest.split(",")[1:] for name, rest in _DEFINED.findall(source)}
    return {name: list(map(_parameter, each[::2], each[1::2])) for name, each in fields.items()}


def declared_in(header: str) -> dict[str, list[Parameter]]:
    """As `linux/syscalls.h` has them."""
    return {
        name: [
            _parameter(*re.findall(r"(?s)(.*?)(\w*)$", each.strip())[0]) for each in rest.split(",") if each != "void"
        ]
        for name, rest in _DECLARED.findall(header)
    }


def _parameter(kind: str, name: str) -> Parameter:
    return Parameter(" ".join(word for word in re.findall(r"\w+|\*", kind) if word != "const"), name.strip())


def kin_of(call: Call, survey: Survey, names: Sequence[str], prototypes: Prototypes) -> Iterator[Variant]:
    """Each of `names` that can take something of this call, after it and in its place."""
    site = call.site
    for name in names:
        if name not in call_numbers() or name == site.name or (name in SIGNATURES and not is_worth_varying(name)):
            continue
        words = [_guess(*each, site.name, prototypes.get(site.name, ())) for each in enumerate(prototypes[name])]
        calls, is_tied = " ".join([name, *words]), any(re.fullmatch(r"a\d|fd", word) for word in words)
        if is_tied or call in (survey.calls[0], survey.calls[-1]):
            when = ON_RESULT if gives_descriptor(site.name) else BEFORE if site.name == "close" else AFTER
            place = "before" if when == BEFORE else "after"
            yield Variant(f"with {named(calls)} {place} {site}", inserted(site, when, calls), goes_elsewhere=True)
        if is_tied and not gives_descriptor(site.name):
            changes = (*inserted(site, BEFORE, calls), dropped(call, survey))
            yield Variant(f"with {named(calls)} in place of {site}", changes, goes_elsewhere=True)


def _guess(index: int, wanted: Parameter, call: str, own: Sequence[Parameter]) -> str:
    kinds, is_pointer = arguments_of(call), "*" in wanted.kind
    has_descriptor = gives_descriptor(call) or kinds.startswith("f")
    if has_descriptor and not is_pointer and "fd" in wanted.name and "dfd" not in wanted.name:
        return "fd"
    alike = [at for at, each in enumerate(own) if each.name == wanted.name and ("*" in each.kind) == is_pointer]
    if is_pointer or wanted.kind.endswith("_t"):
        alike += [at for at, each in enumerate(own) if each.kind == wanted.kind]
    if alike and "flag" not in wanted.name and "flg" not in wanted.name:
        return f"a{alike[0]}"
    if is_pointer:
        return "name" if re.search("name|path", wanted.name) else "zeros"
    if not index and kinds.startswith("h"):
        return "a0"
    return "-100" if "dfd" in wanted.name else "8" if _SIZE.search(wanted.name) else "0"
