"""Reading text that others wrote: encodings, diffs and C."""
