"""Cutting a large config down to what one crash needs."""
