"""The workflows and tools that every worker has."""


def bundled() -> list[object]:
    return []
