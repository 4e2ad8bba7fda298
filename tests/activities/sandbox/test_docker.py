"""Images, reaping and the choice of engine."""

import io
import shutil
import subprocess

import pytest

from ditto_activities._engine._sandbox_settings import SandboxSettings
from ditto_activities._sandbox import _owners
from ditto_activities._sandbox._runner import Sandbox
from ditto_runtime import DittoError
from tests.sandbox_image import BASE_IMAGE, build_sandbox_image, docker_client
from tests.support import require


def variant(name, steps):
    """Build a small change to the base image. Docker's cache keeps it."""
    build_sandbox_image()
    text = f"FROM {BASE_IMAGE}\n{steps}\n"
    docker_client().images.build(fileobj=io.BytesIO(text.encode()), tag=f"ditto-test-{name}", rm=True)
    return f"ditto-test-{name}"


async def refusal(**settings):
    with pytest.raises(DittoError) as raised:
        await Sandbox(SandboxSettings(**settings)).run(["true"])
    return raised.value


async def test_the_default_image_is_described():
    image = build_sandbox_image()
    found = await Sandbox(SandboxSettings(base_image=BASE_IMAGE)).describe()
    assert (found["ready"], found["engine"], found["image"]) == (True, "docker", image)
    assert found["image_id"] == docker_client().images.get(image).id


async def test_an_odd_image_works():
    steps = 'RUN rm /usr/bin/head /usr/bin/sleep && mkdir -m 777 /data\nVOLUME /data\nENTRYPOINT ["false"]'
    run = await Sandbox().run(["tee", "/data/x"], stdin=b"hello", image=variant("odd", steps))
    assert run.stdout == b"hello" and b"Read-only file system" in run.stderr


@pytest.mark.parametrize("program", ["sh", "tar"])
async def test_an_image_without_a_needed_program(program):
    error = await refusal(image=variant(f"no-{program}", f"RUN rm /usr/bin/{program}"))
    assert error.code == "SANDBOX_IMAGE_UNUSABLE" and f"has no {program}" in error.message


async def test_a_missing_image_is_no_reason_to_fall_back():
    docker_client()
    error = await refusal(image="ditto-test-absent")
    assert error.code == "SANDBOX_IMAGE_MISSING" and "bubblewrap" in error.message
    assert not (await Sandbox(SandboxSettings(image="ditto-test-absent")).describe())["ready"]


async def test_a_failed_build_names_the_options():
    error = await refusal(engine="docker", base_image=variant("no-apt", "RUN rm /usr/bin/apt-get"))
    assert error.code == "SANDBOX_BUILD_FAILED"
    assert "apt-get: not found" in error.message and "sandbox.image" in error.message


@pytest.mark.skipif("sys.platform != 'linux'")
async def test_auto_uses_bubblewrap_if_the_default_image_cannot_be_built(caplog):
    require(shutil.which("bwrap"), "bubblewrap")
    sandbox = Sandbox(SandboxSettings(base_image=variant("no-apt", "RUN rm /usr/bin/apt-get")))
    for _ in range(2):
        run = await sandbox.run(["true"])
        assert run.isolation["engine"] == "bubblewrap" and "could not build" in run.isolation["reason"]
    assert caplog.text.count("apt-get: not found") == 1
    assert (await sandbox.run(["true"], image=build_sandbox_image())).isolation["engine"] == "docker"


async def test_reap_takes_only_the_abandoned():
    image, api = build_sandbox_image(), docker_client().api
    with subprocess.Popen(["true"]) as gone:
        dead = {"ditto.sandbox.pid": str(gone.pid)}
    cases = {
        "live": _owners.labels(600),
        "dead": _owners.labels(600) | dead,
        "late": _owners.labels(-60),
        "elsewhere": _owners.labels(600) | dead | {"ditto.sandbox.host": "another"},
        "unlabelled": {},
    }
    made = {
        name: api.create_container(image, ["true"], labels=labels)["Id"] for name, labels in cases.items()
    }

    def left():
        return {name for name, made_id in made.items() if api.containers(all=True, filters={"id": made_id})}

    try:
        await Sandbox().reap()
        assert left() == {"live", "elsewhere", "unlabelled"}
    finally:
        for name in left():
            api.remove_container(made[name])


async def test_without_docker_or_bubblewrap_nothing_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho no user namespaces >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    error = await refusal()
    assert (
        error.code == "SANDBOX_UNAVAILABLE"
        and "DOCKER_HOST" in error.message
        and "Bubblewrap" in error.message
    )
    assert not (await Sandbox().describe())["ready"]


@pytest.mark.skipif("sys.platform != 'linux'")
async def test_without_docker_bubblewrap_runs_but_refuses_an_image(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    assert (await Sandbox().run(["true"])).isolation["engine"] == "bubblewrap"
    assert "needs Docker" in (await refusal(image="mine")).message


async def test_podman_is_never_replaced_by_another_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTAINER_HOST", f"unix://{tmp_path}/absent")
    error = await refusal(engine="podman")
    assert error.code == "SANDBOX_UNAVAILABLE"
    assert f"Podman does not answer at unix://{tmp_path}/absent" in error.message
