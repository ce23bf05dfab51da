"""Jobs as training data."""
