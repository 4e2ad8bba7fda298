"""The tools behind the agent Loop."""

COMPONENTS: list[object] = []
