"""The tools behind the agent Loop."""
