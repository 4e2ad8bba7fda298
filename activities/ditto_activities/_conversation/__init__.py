"""The tools behind conversations."""
