"""A history that prune cannot read may name any artifact."""

import asyncio
import json
import zlib
from dataclasses import replace
from datetime import timedelta

from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import (
    DataConverter,
    ExternalStorage,
    PayloadCodec,
    StorageDriver,
    StorageDriverClaim,
)

from ditto_activities import Settings, Stores, data_converter
from ditto_activities._engine.operations._prune import prune
from tests.activities.engine.operations.test_encryption import OLD
from tests.support import until


class Zipping(PayloadCodec):
    def __init__(self, as_json=False, **metadata):
        self.as_json, self.metadata = as_json, metadata

    async def encode(self, payloads):
        zipped = [zlib.compress(each.SerializeToString())[::-1] for each in payloads]
        texts = [json.dumps(list(each)).encode() if self.as_json else each for each in zipped]
        return [Payload(metadata=self.metadata, data=each) for each in texts]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(each.data[::-1])) for each in payloads]


class Elsewhere(StorageDriver):
    def name(self):
        return "elsewhere"

    async def store(self, context, payloads):
        return [StorageDriverClaim(claim_data={"key": "k"}) for _ in payloads]

    async def retrieve(self, context, claims):
        raise LookupError


def coded(**options):
    return replace(DataConverter.default, payload_codec=Zipping(**options))


async def test_what_cannot_be_read_is_kept_and_named(stack, settings, tenant):
    plain, zipped = DataConverter.default, coded(encoding=b"binary/zip")
    encrypted = data_converter(Settings.load(encryption_keys=OLD))
    external = replace(plain, external_storage=ExternalStorage([Elsewhere()], payload_size_threshold=1))
    cases = [
        (plain, plain, None),
        (zipped, zipped, None),
        (plain, zipped, None),
        (zipped, plain, "encoding 'binary/zip'"),
        (coded(encoding=b"json/plain"), plain, "not the JSON"),
        (coded(as_json=True, encoding=b"json/plain", key=b"1"), plain, "marked 'key'"),
        (encrypted, plain, "DITTO_ENCRYPTION_KEYS"),
        (encrypted, zipped, "codec failed"),
        (external, plain, "external storage"),
    ]

    async def check(name, writing, reading, cause):
        writer, reader = [
            await Client.connect(stack.temporal_address, data_converter=c) for c in (writing, reading)
        ]
        named, stray = [await stores.artifacts(name).put(text) for text in ("named", "stray")]
        id = f"ditto/{name}/t"
        task = await writer.start_workflow("unserved", {"input": named.sha256}, id=id, task_queue=name)

        async def is_listed():
            return (await reader.count_workflows(f"WorkflowId = '{id}'")).count

        await until(is_listed)
        [done] = await prune(reader, stores, timedelta(), tenant=name)
        await task.terminate()
        left = {blob.sha256 async for blob in stores._artifacts.blobs(name)}
        if cause is None:
            assert (left, done.artifacts_kept) == ({named.sha256}, None)
        else:
            assert left == {named.sha256, stray.sha256}
            assert id in done.artifacts_kept and cause in done.artifacts_kept

    async with await Stores.open(settings) as stores:
        await asyncio.gather(*(check(f"{tenant}-{n}", *case) for n, case in enumerate(cases)))


async def test_a_task_in_another_namespace_keeps_the_source_that_it_began_with(stack, settings, tenant):
    async with await Stores.open(settings) as stores:
        source = await stores.artifacts(tenant).put("source")
        database = stores._database
        await database.fetch(
            "INSERT INTO tasks (tenant, id, workflow, workflow_id, fingerprint, created_at, claimed_at, namespace) "
            f"VALUES (?, 'abroad', 'w', 'ditto/abroad', 'f', {database.now} + 0.01, 1, 'another')",
            [tenant],
        )
        await asyncio.sleep(0.02)
        [done] = await prune(await Client.connect(stack.temporal_address), stores, timedelta(), tenant=tenant)
        assert "another Temporal namespace" in done.artifacts_kept
        assert await stores.artifacts(tenant).get(source) == b"source"
