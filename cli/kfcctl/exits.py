"""Exit statuses."""

DONE = 0
OTHER_VERDICT = 1
BAD_INPUT = 2
INFRASTRUCTURE = 3
FLAGGED = 4
"""The patch passed, but a person should review it."""
INTERRUPTED = 130
