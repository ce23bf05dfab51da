"""What the parser finds."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Frame:
    function: str
    """Without the compiler's suffixes, such as `.isra.0`."""
    file: str | None = None
    line: int | None = None
    offset: int | None = None
    """Of the address within the function. An inlined frame has none."""
    size: int | None = None
    suffix: str = ""
    """What the compiler added to the name."""
    module: str | None = None
    inline: bool = False
    reliable: bool = True
    """False for an address that the unwinder only found lying on the stack, which x86 marks with `?`."""
    mangled: str = ""
    """The name as the kernel has it, where that is not `function`."""

    @property
    def symbol(self) -> str:
        """What `offset` refers to."""
        return (self.mangled or self.function) + self.suffix


@dataclass(frozen=True, slots=True)
class Stack:
    role: str
    """`access` (where it went wrong), `alloc`, `free`, `origin`, `lock`, `race` (the other side of one),
    `interrupt` (what ran on top of a stalled task) or `other`."""
    frames: tuple[Frame, ...]
    """Innermost first."""
    heading: str = ""
    """The kernel's own words for it, such as `Freed by task 7`."""


@dataclass(frozen=True, slots=True)
class Suspect:
    file: str | None
    """None when the report is not symbolized and no tree was given."""
    function: str
    score: float
    """From 0 to 1; the scores of a report add up to at most 1."""
    reason: str
    line: int | None = None


@dataclass(frozen=True, kw_only=True)
class Report:
    title: str
    kind: str
    text: str
    """The report's own lines, without timestamps or other prefixes."""
    alt_titles: tuple[str, ...] = ()
    """Titles that the same bug may also go by."""
    function: str | None = None
    """The one that the title blames."""
    facts: tuple[str, ...] = ()
    """The few lines in which the kernel says what went wrong."""
    damage: str | None = None
    """Why the report counts as corrupted."""
    stacks: tuple[Stack, ...] = ()
    guilty_file: str | None = None
    suspects: tuple[Suspect, ...] = ()
    suspect_functions: tuple[Suspect, ...] = ()
    """On the stacks or not. Only with a tree."""
    taint: str = ""
    """The kernel's taint letters, such as `GWO`."""
    out_of_tree_modules: tuple[str, ...] = ()
    kernel: str | None = None
    task: str | None = None
    line: int = 1
    """Where the report starts in the log."""
    not_a_bug: str | None = None
    """Why the cause probably lies outside the kernel's code. Such a report has no suspects."""

    @property
    def corrupted(self) -> bool:
        return self.damage is not None

    @property
    def frames(self) -> list[Frame]:
        """Those of all its stacks."""
        return [frame for stack in self.stacks for frame in stack.frames]

    @property
    def titles(self) -> tuple[str, ...]:
        return (self.title, *self.alt_titles)

    @property
    def key(self) -> str:
        """A short digest that is equal for repeats of one crash, whatever their addresses, offsets or log form."""
        from hashlib import sha256

        return sha256(self.title.encode(errors="backslashreplace")).hexdigest()[:16]


def same_crash(a: Report, b: Report) -> bool:
    """Whether two reports share a title, as a use-after-free and a page fault in one function do."""
    return not set(a.titles).isdisjoint(b.titles)
