"""The command line's side of conversation."""
