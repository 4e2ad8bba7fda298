"""An HTTP target that counts the effects applied to it, and a tool of each effect kind that calls it."""

import asyncio
import json
import os
import random
from collections import Counter
from contextlib import asynccontextmanager, suppress

import httpx

from ditto_runtime import Absent, Applied, ToolContext, ToolError, tool

KINDS = ("read", "idempotent", "reconcilable", "once")
DONE = "The target did it."


class Target:
    """It counts by task and kind, so an effect that is repeated under a new key is counted twice too."""

    def __init__(self, seed):
        self.requests, self.applied = Counter(), Counter()
        self.waiting = Counter()
        """By process ID and kind, the requests that have been sent and not yet answered."""
        self._keys, self._fenced = set(), {}
        self._random = random.Random(seed)

    @asynccontextmanager
    async def serving(self):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()

    def apply(self, task, kind, key, fence):
        """Only `idempotent` requests are deduplicated. Return False for one that an inquiry has ruled out."""
        self.requests[task, kind] += 1
        if fence <= self._fenced.get(key, -1):
            return False
        if kind != "read" and not (kind == "idempotent" and key in self._keys):
            self._keys.add(key)
            self.applied[task, kind] += 1
        return True

    def inquire(self, key, fence):
        """Say whether a key was applied. Requests that were sent before the question no longer can be."""
        self._fenced[key] = max(fence, self._fenced.get(key, -1))
        return key in self._keys

    async def _serve(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            await reader.readuntil(b"\r\n\r\n")
            answer = json.dumps(await self._answer(**json.loads(await reader.readuntil(b"}"))))
            writer.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(answer)}\r\n\r\n{answer}".encode())
        writer.close()

    async def _answer(self, task, kind, key, fence, pid):
        if kind == "inquiry":
            return self.inquire(key, fence)
        self.waiting[pid, kind] += 1
        try:  # The pauses leave room for a fault on each side of the effect.
            await asyncio.sleep(self._random.uniform(0, 0.2))
            applied = self.apply(task, kind, key, fence)
            await asyncio.sleep(self._random.uniform(0.1, 0.4))
            return applied
        finally:
            self.waiting[pid, kind] -= 1


async def _post(kind, context):
    body = {"task": context.task_id, "kind": kind, "key": context.idempotency_key, "pid": os.getpid()}
    # The target speaks plain HTTP, and loading certificates for each call would take most of the time.
    async with httpx.AsyncClient(timeout=None, verify=False, trust_env=False) as client:
        sent = await client.post(os.environ["SOAK_TARGET"], json=body | {"fence": context.fencing_token})
    return sent.json()


def _calling(kind):
    @tool(kind, effect=kind)
    async def call(context: ToolContext) -> str:
        """Call the target."""
        if not await _post(kind, context):
            raise ToolError("The target refused an outdated request.")
        return DONE

    if kind == "reconcilable":

        @call.reconciler
        async def inquire(context: ToolContext):
            return Applied(DONE) if await _post("inquiry", context) else Absent(resend=True)

    return call


read, idempotent, reconcilable, once = map(_calling, KINDS)
