"""Temporary folders for tools, removed even if their worker is killed."""

import fcntl
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

SCRATCH_PREFIX = "ditto-worker-"


class Scratch:
    """A worker's folder. It is locked while the worker lives, and each new worker sweeps the unlocked ones."""

    def __init__(self) -> None:
        self._root: Path | None = None
        self._lock = -1
        self._making = threading.Lock()  # Tools that are not async ask from their own threads.

    def make(self) -> Path:
        with self._making:
            # Another worker may sweep a new folder before it is locked.
            while self._root is None or not self._root.is_dir():
                self.close()
                root = Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX))
                with suppress(FileNotFoundError):
                    self._lock, self._root = os.open(root, os.O_RDONLY), root
                    fcntl.flock(self._lock, fcntl.LOCK_EX)
            return Path(tempfile.mkdtemp(dir=self._root))

    def close(self) -> None:
        if self._root is not None:
            remove(self._root)
            os.close(self._lock)
            self._root = None

    @staticmethod
    def sweep() -> None:
        for folder in Path(tempfile.gettempdir()).glob(f"{SCRATCH_PREFIX}*"):
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
                try:
                    if os.fstat(descriptor).st_uid == os.getuid():
                        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        remove(folder)
                finally:
                    os.close(descriptor)


def remove(folder: Path) -> None:
    """Remove a folder, also if a tool left read-only folders in it. Links are not followed."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():
        with suppress(OSError):
            folder.chmod(0o700)
            for inner in folder.iterdir():
                remove(inner)
        shutil.rmtree(folder, ignore_errors=True)
