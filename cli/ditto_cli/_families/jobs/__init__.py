"""The command line's side of jobs."""
