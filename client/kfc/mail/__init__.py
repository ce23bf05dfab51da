"""A job's patch as a mail for `git am` and `git send-email`. Nothing here sends anything."""
