"""A job's result for those who read it: a person at a terminal, and a CI system."""
