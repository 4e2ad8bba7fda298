"""Small projects on disk, for the tests in this folder."""

import hashlib
import os
import shutil
import subprocess

from ditto_activities._families.analysis.code.repository._paths import list_files
from tests.support import require


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def hashes(folder):
    return {path: hashlib.sha256((folder / path).read_bytes()).hexdigest() for path in list_files(folder)}


def git(folder, *args, input=None):
    require(shutil.which("git"), "git")
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["git", *args], cwd=folder, env=env, input=input, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
