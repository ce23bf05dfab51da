"""Bugs of the Defects4C benchmark as stand-alone projects."""
