"""Snapshots, searches, edits and test results for a user's project. Nothing here runs the project's code."""

from ._snapshot import FileEntry, LeftOut, SnapshotInfo, extract, manifest, snapshot_folder

__all__ = ["FileEntry", "LeftOut", "SnapshotInfo", "extract", "manifest", "snapshot_folder"]
