"""The tools of the data modes."""

COMPONENTS: list[object] = []
