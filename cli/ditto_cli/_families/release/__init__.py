"""The command line's side of release."""
