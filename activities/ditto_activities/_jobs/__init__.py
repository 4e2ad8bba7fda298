"""The tools of job recovery."""

COMPONENTS: list[object] = []
