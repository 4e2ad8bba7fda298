"""The embedded stack: one Temporal dev server and one Redis for each home, shared by all who hold it."""

from ._holder import Stack, StackInfo

__all__ = ["Stack", "StackInfo"]
