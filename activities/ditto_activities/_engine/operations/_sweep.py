"""Finds the artifacts that nothing names any more. Tasks share artifacts, so none belongs to one task."""

import re
from collections.abc import AsyncIterator, Iterator

from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from ditto_runtime import DittoError

from ..stores._artifacts import StoredBlob
from ..stores._bundle import Stores
from ._encryption import refuse_encrypted

_SHA256 = re.compile(rb"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")
_SCANNED_BYTES = 64 << 20


async def unnamed(
    stores: Stores, tenant: str, roots: AsyncIterator[bytes], before: float
) -> list[StoredBlob]:
    """List the artifacts stored `before` a time whose hash is in no root, nor in an artifact that stays."""
    blobs = [blob async for blob in stores._artifacts.blobs(tenant)]
    unused = {blob.sha256.encode(): blob for blob in blobs if blob.modified < before}
    unread = [blob for blob in blobs if blob.modified >= before]

    def spare(text: bytes) -> None:
        unread.extend(unused.pop(found) for found in _SHA256.findall(text) if found in unused)

    while unused and (text := await anext(roots, None)) is not None:
        spare(text)
    while unused and unread:
        if (blob := unread.pop()).size <= _SCANNED_BYTES:
            try:
                spare(await stores.artifacts(tenant).get(blob.sha256))
            except DittoError as error:
                if error.code != "ARTIFACT_NOT_FOUND":
                    raise
    return list(unused.values())


async def history_texts(client: Client, workflow_id: str) -> AsyncIterator[bytes]:
    """Yield each payload of a workflow's latest run, decrypted, if Temporal still has it."""
    codec = client.data_converter.payload_codec
    try:
        async for event in client.get_workflow_handle(workflow_id).fetch_history_events():
            for payload in _payloads(event):
                [plain] = await codec.decode([payload]) if codec else [payload]
                refuse_encrypted(plain)
                yield plain.data
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


def _payloads(value: object) -> Iterator[Payload]:
    if isinstance(value, Payload):
        yield value
    elif isinstance(value, Message):
        for field, held in value.ListFields():
            if field.message_type is not None:
                several = held.values() if hasattr(held, "values") else held
                for each in [held] if isinstance(held, Message) else several:
                    yield from _payloads(each)
