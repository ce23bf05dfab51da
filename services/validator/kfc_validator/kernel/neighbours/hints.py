"""Neighbours that give the kernel the very values that it was seen to compare a program's with. Pure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kfc_validator.kernel.neighbours.plans import AFTER, BEFORE, NEW, Call, Compared, Source, Variant, inserted
from kfc_validator.kernel.neighbours.signatures import arguments_of, gives_descriptor
from kfc_validator.kernel.neighbours.survey import Survey
from kfc_validator.kernel.neighbours.variants import in_turn, memory_of, named, shown, with_argument, with_field

_HEADER_BYTES = 64
"""A size is often compared after something has been added to it."""
_MAX_PLACES = 3
_TELLING = 4
"""A smaller value is too common to be traced to another call, or through a sum."""
_ADDRESSES = range(1 << 40, (1 << 64) - (1 << 32))
_FOR_ADDED = (1, 2, 8, 4096, -1)


def hinted(survey: Survey, parent: Variant, compared: Sequence[Compared]) -> Iterator[Variant]:
    """Those for the code that is nearest to the patch come first."""
    places = {call.site: at for at, call in enumerate(survey.calls)}
    useful = [each for each in compared if each.step[0] in places and each.wanted not in _ADDRESSES]

    def of(each: Compared) -> Iterator[Variant]:
        site, extra = each.step
        if extra:
            yield from _in_added(parent, survey.calls[places[site]], each)
        last = places[site] - bool(extra)
        for call in survey.calls[0 if each.seen >= _TELLING else places[site] : last + 1][::-1]:
            found = _in_own(_as_made(call, parent), each, is_same=call.site == site)
            yield from found if parent == survey.plain else (parent + one for one in found)

    for level in sorted({each.level for each in useful}, reverse=True):
        yield from in_turn(of(each) for each in useful if each.level == level)


def undone(parent: Variant) -> Iterator[Variant]:
    """A mode that it switches on before a call is switched off again after it."""
    for change in (each for each in parent.changes if each.letter == "i" and each.fields[0] == BEFORE):
        operands = change.operands
        values = [at for at, (source, _) in enumerate(operands) if source in (Source.ADDRESS, Source.POINTER)]
        if values or (operands and operands[-1][0] is Source.NUMBER):
            operands[(values or [-1])[-1]] = (Source.POINTER if values else Source.NUMBER, 0)
            again = change._replace(fields=(AFTER, *change.fields[1:])).taking(operands)
            yield parent + Variant(f"with that {change.called} made again with 0 after {change.site}", (again,))


def reworked(parent: Variant) -> Iterator[Variant]:
    """With other arguments for the calls that it adds, since these were guesses."""
    for at, change in enumerate(parent.changes):
        operands = change.operands if change.letter == "i" else []
        for value in _FOR_ADDED:
            for index, (source, _) in enumerate(operands):
                if source in (Source.NUMBER, Source.ADDRESS):
                    yield _taking(parent, at, index, source if source is Source.NUMBER else Source.POINTER, value)


def _as_made(call: Call, variant: Variant) -> Call:
    given = {own.fields[0]: own.value for own in variant.changes if own.letter == "s" and own.site == call.site}
    return replace(call, args=tuple(given.get(index, old) for index, old in enumerate(call.args)))


def _in_own(call: Call, each: Compared, *, is_same: bool) -> Iterator[Variant]:
    site, mask = call.site, (1 << 8 * each.size) - 1
    seen, wanted = each.seen & mask, each.wanted & mask
    for index, kind in enumerate(arguments_of(site.name)):
        old = call.args[index] & mask
        if kind in "cgv" and old == seen:
            yield with_argument(site, index, wanted, elsewhere=kind != "v")
            if not gives_descriptor(site.name):
                yield from _beside(call, index, wanted)
        elif kind in "cg" and seen and old & seen == seen:
            yield with_argument(site, index, old & ~seen | wanted, elsewhere=True)
        is_derived = is_same and kind == "n" and min(old, seen, wanted) >= _TELLING and abs(old - seen) <= _HEADER_BYTES
        if kind in "nv" and (old == seen or is_derived):
            sizes = (call.args[index] + wanted - seen + step for step in (0, 1, -1))
            yield from (with_argument(site, index, size, elsewhere=not size) for size in sizes)
    # The patch's own comparison is likely a bound.
    values = [wanted + step for step in ((0, 1, -1) if each.level == NEW and wanted else (0,))]
    for index, hops in call.memory if seen or is_same else ():
        data = memory_of(call, index, hops)
        # A narrow field is widened before it is compared.
        for size in (size for size in (8, 4, 2, 1) if size <= each.size and max(seen, wanted) < 1 << 8 * size):
            places = [at for at in range(0, len(data), size) if data[at : at + size] == seen.to_bytes(size, "little")]
            for at in places[:_MAX_PLACES] if seen or len(places) <= _MAX_PLACES else ():
                yield from with_field(call, index, hops, at, size, values)
            if places:
                break


def _beside(call: Call, index: int, value: int) -> Iterator[Variant]:
    """Another command may prepare for the program's own, or show what that has done."""
    name = call.site.name
    operands = (hex(value) if at == index else f"a{at}" for at in range(len(arguments_of(name))))
    calls = " ".join([name, *operands])
    for when, word in ((AFTER, "after"), (BEFORE, "before")) if not name.startswith("syscall_") else ():
        yield Variant(f"with {named(calls)} {word} {call.site}", inserted(call.site, when, calls), goes_elsewhere=True)


def _in_added(parent: Variant, call: Call, each: Compared) -> Iterator[Variant]:
    change = parent.adding(each.step)
    for index, (source, value) in enumerate(change.operands if change.letter == "i" else []):
        given = call.args[value] if source is Source.ARGUMENT else value
        if source in (Source.NUMBER, Source.ARGUMENT, Source.POINTER) and not (given - each.seen) % (
            1 << 8 * each.size
        ):
            kind = source if source is Source.POINTER else Source.NUMBER
            yield _taking(parent, parent.changes.index(change), index, kind, each.wanted)


def _taking(parent: Variant, at: int, index: int, source: Source, value: int) -> Variant:
    change = parent.changes[at]
    operands = change.operands
    operands[index] = (source, value)
    what = f"{'a pointer to ' if source is Source.POINTER else ''}{shown(value)}"
    words = f"{parent.words}, with {what} as argument {index + 1} of that {change.called}"
    changes = (*parent.changes[:at], change.taking(operands), *parent.changes[at + 1 :])
    return Variant(words, changes, goes_elsewhere=True)
