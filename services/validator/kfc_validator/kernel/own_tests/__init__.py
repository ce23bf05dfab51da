"""The kernel's own tests: choosing those that reach a change, building them, and comparing what they say."""
