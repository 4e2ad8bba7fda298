"""Programs that the runtime starts: from PATH, else from conda-forge into the user's cache folder."""

import asyncio
import fcntl
import os
import shutil
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from pathlib import Path

import platformdirs

from ditto_runtime import DittoError

PACKAGES = {
    "temporal": "temporalio-cli",
    "redis-server": "redis-server",
    "rg": "ripgrep",
    "bwrap": "bubblewrap",
}
_CHANNEL = "conda-forge"
_INDEX_SECONDS = 120
_DOWNLOAD_SECONDS = 1800
_COMPLETE = ".complete"


def locate_program(name: str) -> Path | None:
    """Return the program from PATH or from an earlier install, or None. Installs and writes nothing."""
    if name not in PACKAGES:
        raise DittoError("INVALID_INPUT", f"Unknown program {name!r}. Choose from {', '.join(PACKAGES)}.")
    if found := shutil.which(name):
        return Path(found).absolute()
    prefix = _cache() / name
    program = prefix / "bin" / name
    return program if os.path.exists(prefix / _COMPLETE) and os.access(program, os.X_OK) else None


def find_program(name: str, notice: Callable[[str], object] | None = None) -> Path:
    """Return the program, installing it first if need be and telling `notice` so in one line.

    An install blocks the calling thread, whether or not an event loop runs in it.
    """
    if found := locate_program(name):
        return found
    if name == "bwrap" and sys.platform != "linux":
        raise DittoError("PROGRAM_UNAVAILABLE", "bwrap runs only on Linux. Use Docker as the sandbox.")
    if notice:
        notice(f"{name} is not on PATH: installing it from {_CHANNEL} into {_cache()} (once).")
    outcome: Future[Path] = Future()

    def work() -> None:
        try:
            outcome.set_result(_install_once(name))
        except BaseException as error:  # A panic in the installer is not an Exception.
            outcome.set_exception(error)

    # Its own thread gives the installer its own event loop; as a daemon, it does not hold up Ctrl-C.
    threading.Thread(target=work, daemon=True).start()
    if error := outcome.exception():
        reason = " ".join(str(error).split()) or type(error).__name__
        raise DittoError(
            "PROGRAM_UNAVAILABLE",
            f"{name} is not on PATH, and installing it from {_CHANNEL} into {_cache()} failed: {reason}. "
            "Check the network (behind a proxy, set HTTPS_PROXY and SSL_CERT_FILE) and that the folder "
            f"is writable, or install {PACKAGES[name]} yourself and put {name} on PATH.",
        ) from error
    return outcome.result()


def _cache() -> Path:
    return platformdirs.user_cache_path("ditto-runtime") / "programs"


def _install_once(name: str) -> Path:
    prefix = _cache() / name
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "install.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if found := locate_program(name):
            return found
        # Conda packages embed their prefix, so a finished install cannot be renamed into place. The marker
        # is written last instead, and whatever lacks it was interrupted.
        downloads = prefix.parent / "downloads"
        for leftover in (prefix, downloads):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            asyncio.run(_install(PACKAGES[name], prefix, downloads))
        finally:
            shutil.rmtree(downloads, ignore_errors=True)
        program = prefix / "bin" / name
        if not os.access(program, os.X_OK):
            raise FileNotFoundError(f"the package has no bin/{name}")
        (prefix / _COMPLETE).touch()
        return program


async def _install(package: str, prefix: Path, downloads: Path) -> None:
    rattler = import_module("rattler")  # Slow to import, and seldom needed.
    solving = rattler.solve(
        [_CHANNEL],
        [package],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    records = await asyncio.wait_for(solving, _INDEX_SECONDS)
    installing = rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    await asyncio.wait_for(installing, _DOWNLOAD_SECONDS)
