"""Programs that differ from the reproducer in a system call or two. `guest/vary.c` makes the changes as it runs."""
