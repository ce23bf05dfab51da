"""The C expressions that can be asked of a dump. They are parsed here, and never reach Python's `eval`."""

import operator
import re
from collections import deque
from collections.abc import Callable

import drgn
from drgn.helpers.linux.bitops import test_bit
from drgn.helpers.linux.percpu import per_cpu, per_cpu_ptr

from kfc_schemas.errors import BadCall

GRAMMAR = (
    "names, numbers, ->, ., [n], C's operators for arithmetic, bits and comparison, casts such as (struct file *), "
    "container_of(ptr, type, member), per_cpu(variable, cpu), per_cpu_ptr(ptr, cpu), this_cpu_ptr(ptr) and "
    "test_bit(nr, ptr)"
)

_BINARY: tuple[dict[str, Callable[[drgn.Object, drgn.Object], drgn.Object | bool]], ...] = (
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": operator.lshift, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.truediv, "%": operator.mod},
)
"""The loosest first."""
_UNARY: dict[str, Callable[[drgn.Object], drgn.Object | bool]] = {
    "*": operator.itemgetter(0),
    "&": drgn.Object.address_of_,
    "-": operator.neg,
    "~": operator.invert,
    "!": operator.not_,
}

_TOKEN = re.compile(r"\w+|->|<<|>>|[=!<>]=|&&|\|\||\S", re.ASCII)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]{1,16}|\d{1,19}", re.ASCII)
_BARE_ADDRESS = re.compile(r"ffff[0-9a-f]{12}")
_TAGS = ("struct", "union", "enum")

Scope = Callable[[str], drgn.Object]


def evaluate(text: str, program: drgn.Program, scope: Scope, cpu: Callable[[], int]) -> drgn.Object:
    """A per-CPU variable that stands alone is that of `cpu`."""
    parser = _Parser(text, program, scope, cpu)
    value = parser.expression()
    parser.expect("")
    return value


class _Parser:
    def __init__(self, text: str, program: drgn.Program, scope: Scope, cpu: Callable[[], int]) -> None:
        self._tokens = deque(_TOKEN.findall(text))
        self._program = program
        self._scope = scope
        self._cpu = cpu
        self._awaits_cpu = False

    def expression(self, level: int = 0) -> drgn.Object:
        if level == len(_BINARY):
            return self._unary()
        value = self.expression(level + 1)
        while apply := _BINARY[level].get(self._next):
            self._take()
            value = self._object(apply(value, self.expression(level + 1)))
        return value

    def expect(self, token: str) -> None:
        if self._next != token:
            raise self._refusal()
        self._take()

    def _unary(self) -> drgn.Object:
        if apply := _UNARY.get(self._next):
            self._take()
            return self._object(apply(self._unary()))
        if self._next == "(" and len(self._tokens) > 1 and self._starts_type(self._tokens[1]):
            self._take()
            wanted = self._type()
            self.expect(")")
            return drgn.cast(wanted, self._unary())
        value = self._primary()
        while self._next in ("->", ".", "["):
            if self._take() == "[":
                value = value[self.expression()]
                self.expect("]")
            else:
                # Not getattr, which would reach Python's own attributes.
                value = value.member_(self._name())
        return value

    def _primary(self) -> drgn.Object:
        if self._accept("("):
            value = self.expression()
            self.expect(")")
            return value
        if _NUMBER.fullmatch(self._next) or _BARE_ADDRESS.fullmatch(self._next):
            digits = self._take()
            number = int(digits, 10 if digits.isdigit() else 16)
            # Signed where it fits, or `error < 0` would never hold.
            return drgn.Object(self._program, "unsigned long" if number >> 63 else "long", number)
        name = self._name()
        if self._accept("("):
            value = self._call(name)
            self.expect(")")
            return value
        value = self._scope(name)
        return per_cpu(value, self._cpu()) if not self._awaits_cpu and self._is_per_cpu(value) else value

    def _call(self, name: str) -> drgn.Object:
        match name:
            case "container_of":
                return self._container()
            case "test_bit":
                number = self.expression()
                self.expect(",")
                return self._object(test_bit(number, self.expression()))
            case "per_cpu" | "per_cpu_ptr" | "this_cpu_read" | "this_cpu_ptr":
                self._awaits_cpu = True
                value = self.expression()
                self._awaits_cpu = False
                cpu = self.expression() if self._accept(",") else self._cpu()
                return (per_cpu_ptr if name.endswith("_ptr") else per_cpu)(value, cpu)
        raise BadCall(f"Unexpected '(' after {name}, since nothing runs in a dump. An expression may have {GRAMMAR}.")

    def _is_per_cpu(self, value: drgn.Object) -> bool:
        """A kernel for one CPU has no such section."""
        start, end = (self._program.symbols(name) for name in ("__per_cpu_start", "__per_cpu_end"))
        return (
            bool(start and end) and value.address_ is not None and start[0].address <= value.address_ < end[0].address
        )

    def _object(self, value: drgn.Object | bool) -> drgn.Object:
        return drgn.Object(self._program, "int", value) if isinstance(value, bool) else value

    def _container(self) -> drgn.Object:
        pointer = self.expression()
        self.expect(",")
        container = self._type()
        self.expect(",")
        members = [self._name()]
        while self._accept("."):
            members.append(self._name())
        return drgn.container_of(pointer, container, ".".join(members))

    def _starts_type(self, token: str) -> bool:
        if token in (*_TAGS, "const"):
            return True
        try:
            self._program.type(token)
        except (LookupError, SyntaxError):
            return False
        return True

    def _type(self) -> drgn.Type:
        words = [self._name()]
        while self._next == "*" or _NAME.fullmatch(self._next):
            words.append(self._take())
        return self._program.type(" ".join(words))

    def _name(self) -> str:
        if not _NAME.fullmatch(self._next):
            raise self._refusal()
        return self._take()

    @property
    def _next(self) -> str:
        return self._tokens[0] if self._tokens else ""

    def _take(self) -> str:
        return self._tokens.popleft() if self._tokens else ""

    def _accept(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _refusal(self) -> BadCall:
        found = repr(self._next) if self._next else "end"
        return BadCall(f"Unexpected {found} in the expression. It is C, and may have {GRAMMAR}.")
