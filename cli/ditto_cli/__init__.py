"""`dittoctl`: parses, calls the library, prints."""

from ._main import main

__all__ = ["main"]
