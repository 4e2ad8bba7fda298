import asyncio
import hashlib
import os
import random
import sys
import time
import tracemalloc

import pytest
from obstore.store import LocalStore

from ditto_activities._engine.stores import _artifacts, _s3
from ditto_activities._engine.stores._urls import open_artifacts
from tests.activities.engine.stores.faults import fails

UNAVAILABLE = "ARTIFACT_STORE_UNAVAILABLE"


@pytest.fixture(params=["folder", "s3"])
def url(request, tmp_path):
    return request.getfixturevalue("s3").new_url() if request.param == "s3" else str(tmp_path / "store")


@pytest.fixture
async def store(url):
    return await open_artifacts(url)


@pytest.fixture
def raw(request, url, store):
    """The same bytes, reached without the product."""
    return request.getfixturevalue("s3").client(url) if url.startswith("s3:") else LocalStore(url)


def names(raw):
    return sorted(found["path"] for page in raw.list() for found in page)


async def blobs(store, tenant):
    return [blob async for blob in store.blobs(tenant)]


@pytest.mark.parametrize("data", [b"", b"\0\xff", "héllo\r\n"])
async def test_bytes_come_back_by_reference_or_hash(store, tmp_path, data):
    artifacts, expected = store.tenant("t"), data.encode() if isinstance(data, str) else data
    artifact = await artifacts.put(data, "a/b")
    sha256 = hashlib.sha256(expected).hexdigest()
    assert artifact.model_dump() == {"sha256": sha256, "size": len(expected), "media_type": "a/b"}
    assert await artifacts.get(artifact) == await artifacts.get(sha256) == expected
    await artifacts.check(artifact)
    await artifacts.get_file(artifact, tmp_path / "new" / "copy")
    assert await artifacts.put_file(tmp_path / "new" / "copy", "a/b") == artifact


async def test_a_large_file_streams(store, tmp_path):
    source, block = tmp_path / "source", random.Random(0).randbytes(1_000_003)
    source.write_bytes(block * 70)
    artifacts = store.tenant("t")
    tracemalloc.start()
    try:
        artifact = await artifacts.put_file(source)
        await artifacts.get_file(artifact, tmp_path / "copy")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * _s3.PART_BYTES < artifact.size / 2  # Two parts in flight, and one being filled.
    assert artifact.size == len(block) * 70
    assert (tmp_path / "copy").read_bytes() == await artifacts.get(artifact) == block * 70


@pytest.mark.parametrize("size", [10, 9 << 20])
async def test_a_file_that_changes_meanwhile_is_not_stored(store, raw, tmp_path, monkeypatch, size):
    source, measure = tmp_path / "source", _artifacts._measure
    source.write_bytes(bytes(size))

    def measure_then_change(path):
        measured = measure(path)
        path.write_bytes(b"x" * size)
        return measured

    monkeypatch.setattr(_artifacts, "_measure", measure_then_change)
    with fails("INVALID_INPUT", "changed while"):
        await store.tenant("t").put_file(source)
    assert names(raw) == ["ditto-store-id"]


async def test_every_read_notices_corruption_and_a_put_repairs_it(store, raw, tmp_path):
    artifacts, target = store.tenant("t"), tmp_path / "out" / "report"
    artifact = await artifacts.put("true")
    await artifacts.get_file(artifact, target)
    name = f"tenants/t/{artifact.sha256[:2]}/{artifact.sha256}"
    for damage, code in [
        (lambda: raw.put(name, b"fake"), "CORRUPT"),
        (lambda: raw.delete(name), "NOT_FOUND"),
    ]:
        damage()
        for read in (artifacts.get, artifacts.check, lambda artifact: artifacts.get_file(artifact, target)):
            with fails(f"ARTIFACT_{code}", artifact.sha256):
                await read(artifact)
        assert [path.read_text() for path in target.parent.iterdir()] == ["true"]
        await artifacts.put("true")
        assert await artifacts.get(artifact) == b"true"


async def test_tenants_are_apart_even_where_case_is_ignored(store, raw):
    tenants = ["acme", "Acme", "aCME", "acme-1", "A" * 80]
    for tenant in tenants:
        assert await blobs(store, tenant) == []
        with fails("ARTIFACT_NOT_FOUND"):
            await store.tenant(tenant).get(hashlib.sha256(b"same").hexdigest())
        artifact = await store.tenant(tenant).put("same")
    assert len({name.lower() for name in names(raw)}) == len(tenants) + 1
    assert await store.delete("acme", artifact.sha256)
    assert [len(await blobs(store, tenant)) for tenant in tenants] == [0, 1, 1, 1, 1]


async def test_bad_input_is_named(store, tmp_path):
    for tenant in ("", "..", "a/b", "a\n", "é", "a" * 81):
        with fails("INVALID_INPUT", "tenant"):
            store.tenant(tenant)
    artifacts = store.tenant("t")
    for sha256 in ("", "../../ditto-store-id", "A" * 64, "a" * 64 + "\n"):
        for call in (artifacts.get(sha256), store.delete("t", sha256)):
            with fails("INVALID_INPUT", "sha256"):
                await call
    for path in (tmp_path / "missing", tmp_path):
        with fails("INVALID_INPUT", path.name):
            await artifacts.put_file(path)
    with fails("INVALID_INPUT", "surrogate"):
        await artifacts.put("\ud800")
    (tmp_path / "folder").mkdir()
    with fails("INVALID_INPUT", "cannot be written"):
        await artifacts.get_file(await artifacts.put("x"), tmp_path / "folder")


async def test_a_put_renews_the_time_and_saves_a_blob_from_pruning(store):
    artifact = await store.tenant("t").put("old")
    [listed] = await blobs(store, "t")
    assert listed[:2] == (artifact.sha256, 3)
    assert abs(listed.modified - time.time()) < 300
    cutoff = listed.modified + 0.001
    async with asyncio.timeout(60):
        while (await blobs(store, "t"))[0].modified < cutoff:  # S3 counts whole seconds.
            await asyncio.sleep(0.05)
            await store.tenant("t").put("old")
    assert not await store.delete("t", artifact.sha256, older_than=cutoff)
    assert await store.delete("t", artifact.sha256, older_than=cutoff + 3600)
    assert not await store.delete("t", artifact.sha256)
    assert await blobs(store, "t") == []


async def test_racing_processes_agree_on_the_store_id_and_the_bytes(url, together):
    body = """
    for n in range(5):
        store = await open_artifacts(f"{argument}/{n}")
        artifacts = store.tenant("t")
        await artifacts.check(await artifacts.put(bytes(100_000)))
        print(store.store_id)"""
    outputs = together(body, [url] * 3)
    ids = [(await open_artifacts(f"{url}/{n}")).store_id for n in range(5)]
    assert [output.split() for output in outputs] == [ids] * 3
    assert len(set(ids)) == 5


async def test_a_damaged_marker_is_refused(url, raw):
    raw.put("ditto-store-id", b"?")
    with fails("ARTIFACT_CORRUPT", "ditto-store-id"):
        await open_artifacts(url)


@pytest.mark.parametrize(
    "bad", ["", "gs://bucket", "file://host/folder", "s3:/b", "s3://", "s3://k:hunter2@b"]
)
async def test_a_bad_url_is_refused_and_not_echoed(no_aws_settings, bad):
    with fails("INVALID_INPUT", "URL", hiding=["hunter2"]):
        await open_artifacts(bad)


async def test_a_folder_is_private_and_has_a_url(tmp_path):
    folder = tmp_path / "my store é"
    store = await open_artifacts(folder.as_uri())
    await store.tenant("t").put("x")
    assert (await open_artifacts(str(folder))).store_id == store.store_id
    assert {path.stat().st_mode & 0o777 for path in [folder, *folder.rglob("*")]} == {0o600, 0o700}


async def test_a_folder_write_that_fails_leaves_nothing(tmp_path, monkeypatch):
    artifacts = (await open_artifacts(str(tmp_path))).tenant("t")
    artifact = await artifacts.put("x")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with fails(UNAVAILABLE, "No space", retryable=True):
        await artifacts.put("x")
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {
        "ditto-store-id",
        artifact.sha256,
    }
    assert await artifacts.get(artifact) == b"x"


async def test_s3_refusals_name_their_cause(s3, monkeypatch):
    with fails(UNAVAILABLE, "does not exist"):
        await open_artifacts("s3://no-such-bucket/prefix")
    with fails("INVALID_INPUT", "prefix"):
        await open_artifacts(f"{s3.url}/../other")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with fails(UNAVAILABLE, "refused access", hiding=["hunter2"]):
        await open_artifacts(s3.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.endpoint.removeprefix("http://"))
    with fails("INVALID_INPUT", "AWS_ENDPOINT_URL_S3"):
        await open_artifacts(s3.url)
    monkeypatch.setitem(sys.modules, "obstore", None)
    with fails("MISSING_DEPENDENCY", r"ditto-runtime\[s3\]"):
        await open_artifacts(s3.url)


@pytest.mark.parametrize(
    "partial", ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN", "AWS_CONTAINER_CREDENTIALS_FULL_URI"]
)
async def test_without_credentials_no_s3_client_is_made(no_aws_settings, monkeypatch, partial):
    monkeypatch.setenv(partial, "x")
    monkeypatch.setattr(_s3, "S3Store", lambda *_, **__: pytest.fail("This client would seek credentials."))
    with fails(UNAVAILABLE, "AWS_ACCESS_KEY_ID"):
        await open_artifacts("s3://bucket")


async def test_an_s3_outage_is_retryable_and_passes(s3):
    store = await open_artifacts(s3.new_url())
    artifacts = store.tenant("t")
    artifact = await artifacts.put("kept")
    s3.stop()
    for call in (artifacts.put("new"), artifacts.get(artifact), blobs(store, "t"), open_artifacts(s3.url)):
        with fails(UNAVAILABLE, "cannot be reached", retryable=True):
            await call
    s3.start()
    assert await artifacts.get(artifact) == b"kept"
