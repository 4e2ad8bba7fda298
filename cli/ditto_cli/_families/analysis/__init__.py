"""The command line's side of analysis."""
