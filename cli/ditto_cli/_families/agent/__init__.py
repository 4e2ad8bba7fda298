"""The command line's side of agent."""
