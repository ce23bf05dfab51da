"""The validator's part in the search for a reproducer."""
