"""Child processes: the command runner and the worker protocol."""
