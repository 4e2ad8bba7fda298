"""The tools of the code modes."""

COMPONENTS: list[object] = []
