"""Snapshots, searches, edits and test results for a user's project. Nothing here runs the project's code."""

from ._command import TestCommand, prepare_test_command
from ._edits import Patch, apply_edits
from ._protection import Protection
from ._reading import file_map, read_file, render_files, source_lines
from ._search import SearchResult, search
from ._snapshot import extract, omissions, snapshot_folder
from ._verdict import judge, read_test_run

__all__ = [
    "Patch",
    "Protection",
    "SearchResult",
    "TestCommand",
    "apply_edits",
    "extract",
    "file_map",
    "judge",
    "omissions",
    "prepare_test_command",
    "read_file",
    "read_test_run",
    "render_files",
    "search",
    "snapshot_folder",
    "source_lines",
]
