"""Who takes the model's seat. Code asks a task's traits, and never tests a driver's name."""

from typing import Literal, NamedTuple

Driver = Literal["model", "external", "replay", "history", "codex"]


class Traits(NamedTuple):
    makes_attempts: bool = False
    """There is a brief, and conversations that start from it."""
    uses_model: bool = False
    """A model is at work, so its endpoint is checked first, and it has a name and a cost."""
    asks_model: bool = False
    """KFC's own loop asks that model, as its planner and its memory may."""
    has_own_loop: bool = False
    """Another program holds the conversation, with tools of its own."""
    awaits_caller: bool = False
    """Each reply comes from a person or another program."""
    is_recorded: bool = False


DRIVERS: dict[Driver, Traits] = {
    "model": Traits(makes_attempts=True, uses_model=True, asks_model=True),
    "codex": Traits(makes_attempts=True, uses_model=True, has_own_loop=True),
    "external": Traits(makes_attempts=True, awaits_caller=True),
    "replay": Traits(makes_attempts=True, is_recorded=True),
    "history": Traits(),
}
