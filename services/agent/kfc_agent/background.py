"""What a job may be told of its crash's background. The cut-off is applied here, so it binds every submitter."""

from kfc_history.cases import same_commit
from kfc_history.cutoff import day_of
from kfc_schemas.background import Background
from kfc_schemas.spec import Cutoff


def within(cutoff: Cutoff, background: Background) -> Background:
    def is_early(date: str) -> bool:
        return cutoff.before is None or day_of(date) < day_of(cutoff.before)

    cause = background.cause
    if cause and (not is_early(cause.date) or any(same_commit(cause.commit, fix) for fix in cutoff.excluded_fixes)):
        cause = None
    # A thread may quote or describe a fix without naming it, so nothing in it can be shown to be free of one.
    messages = () if cutoff.excluded_fixes else background.discussion
    discussion = tuple(message for message in messages if is_early(message.date))
    return Background(cause=cause, injection=background.injection, discussion=discussion)
