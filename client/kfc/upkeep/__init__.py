"""Keeping the cache and the stored dumps within their caps."""
