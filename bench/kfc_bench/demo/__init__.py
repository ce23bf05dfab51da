"""The demo's kernel bug, with its reproducer, regression program and config."""
