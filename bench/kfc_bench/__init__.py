"""Running a data set as ordinary jobs, and reporting on them from the log."""
