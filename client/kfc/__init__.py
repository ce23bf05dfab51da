"""KFC as a library."""
