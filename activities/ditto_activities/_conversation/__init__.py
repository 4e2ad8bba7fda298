"""The tools behind conversations."""

COMPONENTS: list[object] = []
