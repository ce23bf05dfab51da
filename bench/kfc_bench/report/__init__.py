"""From a run's jobs to its figures, and from those to a page."""
