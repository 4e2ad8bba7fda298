"""What a bubblewrap cell sees of the host: system programs, the worker's Python, and Node."""

import os
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from ._protocols import NOBODY

_TOOLS = "/opt/ditto"
PATH = f"{_TOOLS}/bin:/usr/local/bin:/usr/bin:/bin"

# Not all of /usr: applications and their secrets live in /usr/src and /usr/local/etc.
_SYSTEM = [
    *(
        Path(prefix, name)
        for prefix in ("/", "/usr", "/usr/local")
        for name in ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
    ),
    Path("/etc/alternatives"),
    Path("/etc/ld.so.cache"),
]


def mounts() -> list[str]:
    """Return bubblewrap's arguments for everything that is shown, all of it read-only."""
    python = Path(sys.executable).resolve()
    programs = {"python": python, "python3": python}
    shown = [python, Path(sys.base_prefix, "lib"), Path(sys.base_prefix, "lib64")]
    if found := shutil.which("node"):
        node = programs["node"] = Path(found).resolve()
        shown += [node, node.parent.parent / "lib"]
        if (npm := node.with_name("npm").resolve()).exists():
            programs["npm"] = npm

    arguments: list[str] = []
    for path in _SYSTEM:
        if path.is_symlink():
            arguments += ["--symlink", os.readlink(path), str(path)]
        else:
            arguments += ["--ro-bind-try", str(path), str(path)]
    for private in {Path(os.path.expanduser("~")).resolve(), Path.cwd()}:
        if private.is_dir() and _is_system(private.parent):
            arguments += ["--tmpfs", str(private), "--remount-ro", str(private)]
    for path in shown:
        if not _is_system(path) and path.parent != Path(os.path.expanduser("~")):
            arguments += ["--ro-bind-try", str(path), _inside(path)]
    for name, path in programs.items():
        arguments += ["--symlink", _inside(path), f"{_TOOLS}/bin/{name}"]
    # A virtual environment of our own making: the worker's may lie inside its workspace.
    packages = sysconfig.get_path("purelib", "venv", {"base": _TOOLS})
    return [*arguments, "--ro-bind-try", sysconfig.get_path("purelib"), packages]


def made_files() -> dict[str, str]:
    """Return the text of the small files that stand in for the host's."""
    home = _inside(Path(sys.executable).resolve().parent)
    files = {
        "/etc/passwd": f"nobody:x:{NOBODY}:{NOBODY}::/tmp:/bin/sh\n",
        "/etc/group": f"nogroup:x:{NOBODY}:\n",
        "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
        f"{_TOOLS}/pyvenv.cfg": f"home = {home}\ninclude-system-site-packages = false\n",
    }
    if find_spec("pytest"):
        files[f"{_TOOLS}/bin/pytest"] = '#!/bin/sh\nexec python -P -m pytest "$@"\n'
    return files


def _is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _SYSTEM)


def _inside(path: Path) -> str:
    """Keep a path as it is, since programs record their own, unless the scratch folders would cover it."""
    covered = path.is_relative_to("/work") or path.is_relative_to("/tmp")
    return f"{_TOOLS}/host{path}" if covered else str(path)
