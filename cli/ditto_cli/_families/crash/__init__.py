"""The command line's side of crash."""
