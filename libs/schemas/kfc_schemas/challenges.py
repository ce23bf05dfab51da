"""What the runs of challengers' programs mean for a patch."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from kfc_schemas.events import ComparisonDone
from kfc_schemas.values import Claim
from kfc_schemas.wording import counted

_CHECK = "challenge"


class Comparison(Struct, frozen=True):
    """One program, run with and without one patch."""

    program: str
    done: ComparisonDone
    objection: str = ""
    is_inherited: bool = False
    """It was run because it is held against another patch of the job."""

    @property
    def is_held(self) -> bool:
        """Against this patch. An inherited program that could not be run has not been passed."""
        done = self.done
        return bool(
            done.verdict or (done.sign and self.objection) or (self.is_inherited and (done.sign or not done.ran))
        )

    @property
    def is_opinion(self) -> bool:
        """No run tells a test that the bug still fails from one that is wrong, so it changes no verdict or flag."""
        return self.is_held and self.done.sign == "fails-on-both"

    @property
    def flag(self) -> str | None:
        is_flag = self.is_held and not (self.done.verdict or self.is_opinion)
        return f"{self.done.sign or 'not-run'}: {self.text}" if is_flag else None

    @property
    def text(self) -> str:
        said = f" (its challenger: {self.objection})" if self.objection else ""
        return f"a challenger's program {self.done.reason}{said}"

    @property
    def evidence(self) -> str:
        return f"The challenger's program:\n{self.program.strip()}\n\n{self.done.detail}".strip()


def claims_of(comparisons: Sequence[Comparison], challenge_end: str | None) -> Iterator[Claim]:
    for each in comparisons:
        if each.is_held:
            yield Claim(_CHECK, False, f"a challenger's program {each.done.reason}", each.done.program)
    if passed := sum(each.is_inherited and not each.is_held and _tells(each.done) for each in comparisons):
        yield Claim(_CHECK, True, f"it passes {counted(passed, 'program')} that another patch of the job did not")
    own = [each for each in comparisons if each.done.ran and not each.is_inherited]
    if challenge_end is None or any(each.is_held for each in own):
        return
    for each in own:
        if each.done.sign:
            yield Claim(
                _CHECK, False, f"a challenger's program {each.done.reason}, but it did not object", each.done.program
            )
    if telling := [each.done for each in own if _tells(each.done)]:
        cured = sum(done.meets_bug for done in telling)
        of_which = f", {cured} of which met the bug without it" if cured else ""
        yield Claim(_CHECK, True, f"it withstands {counted(len(telling), 'program')} of a challenger{of_which}")
    elif not any(each.done.sign for each in own):
        # What follows a colon is the model's or its endpoint's words, and a claim goes into the mail.
        yield Claim(_CHECK, False, f"no program of a challenger tested it, since {challenge_end.partition(':')[0]}")


def _tells(done: ComparisonDone) -> bool:
    """A program that gets nowhere on either side says nothing for the patch."""
    return (done.passes or done.meets_bug) and not done.sign
