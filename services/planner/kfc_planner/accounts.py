"""A past case as text for a model."""

from kfc_history.cases import Case, Fix
from kfc_planner.suspects import fixed_files
from kfc_text.showing import clip, one_line

_FIXES = 2
_COMMENTS = 3


def name_of(fix: Fix) -> str:
    """As kernel developers cite a commit."""
    subject = one_line(fix.subject, 120)
    if fix.commit:
        return f'commit {fix.commit[:12]} ("{subject}")' if subject else f"commit {fix.commit[:12]}"
    return f'the patch "{subject}"' if subject else "an unnamed patch"


def body_of(fix: Fix) -> str:
    return fix.message.strip().removeprefix(fix.subject).strip()


def account(case: Case, chars: int) -> str:
    """How the case was fixed and what was said about it, in about this many characters."""
    fixes, comments = case.fixes[:_FIXES], case.discussion[-_COMMENTS:]
    parts = []
    if files := fixed_files(case):
        parts.append(one_line(f"Files fixed: {', '.join(files)}"))
    for fix in fixes:
        parts.append(f"{'Proposed fix' if fix.merged is False else 'Fixed by'}: {name_of(fix)}")
        parts += [clip(body_of(fix), chars // 3 // len(fixes)), clip(fix.diff.rstrip(), chars // 2 // len(fixes))]
    room = chars // (6 if fixes else 1)
    parts += [one_line(f"{each.author or 'Someone'} wrote: {each.text}", room // len(comments)) for each in comments]
    return "\n".join(filter(None, parts)) or "No fix is known."
