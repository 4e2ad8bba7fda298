"""A sandbox image that needs no registry: the product's own Dockerfile, built on a debootstrap base.

Use `from tests.sandbox_image import sandbox_image  # noqa: F401` for the fixture, or call `build_sandbox_image()`.
"""

import asyncio
import fcntl
import functools
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import docker
import pytest

from ditto_activities._engine._sandbox_settings import SandboxSettings
from ditto_activities._sandbox._runner import Sandbox
from tests.support import require

BASE_IMAGE = "ditto-test-base:bookworm"


@functools.cache
def docker_client():
    try:
        client = docker.from_env()
    except docker.errors.DockerException:
        client = None
    require(client, "a running Docker engine")
    return client


@functools.cache
def build_sandbox_image():
    """Return the tag of an image with Python, pytest and Node. Docker keeps it, so only the first call is slow."""
    client = docker_client()
    with open(Path(tempfile.gettempdir(), f"ditto-test-image-{os.getuid()}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not client.images.list(BASE_IMAGE):
            _import_base(client)
        sandbox = Sandbox(SandboxSettings(engine="docker", base_image=BASE_IMAGE))
        with ThreadPoolExecutor(1) as pool:  # The caller may be inside an event loop.
            return pool.submit(asyncio.run, sandbox.run(["true"])).result().isolation["image"]


@pytest.fixture(scope="session")
def sandbox_image():
    return build_sandbox_image()


def _import_base(client):
    require(
        shutil.which("debootstrap") and os.getuid() == 0, f"debootstrap and root, or the image {BASE_IMAGE}"
    )
    with tempfile.TemporaryDirectory() as folder:
        root, archive = f"{folder}/root", f"{folder}/root.tar"
        subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True)
        subprocess.run(["tar", "-C", root, "--exclude=*.deb", "-cf", archive, "."], check=True)
        repository, tag = BASE_IMAGE.split(":")
        client.api.import_image_from_file(archive, repository=repository, tag=tag)
