"""The `crash` demo: a payment service that counts for itself, and a Loop that refunds through it."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import Any, Self

import httpx
from temporalio import workflow

from ditto_runtime import (
    Absent,
    Applied,
    Builder,
    Loop,
    Ref,
    Task,
    Tool,
    ToolContext,
    ToolContract,
    Value,
    graph,
    tool,
)
from ditto_runtime._internal import Effect

SCENARIOS: tuple[Effect, ...] = ("reconcilable", "idempotent", "once")


class Refund(Value):
    order: str
    cents: int


@dataclass(frozen=True)
class PaymentsApi:
    url: str

    async def send(self, method: str, key: str, body: object = None) -> int | None:
        """Give the number of the refund under `key`, if there is one."""
        async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
            response = await client.request(method, self.url, json=body, headers={"idempotency-key": key})
        number: int | None = response.raise_for_status().json()
        return number


REFUND = ToolContract("refund", Refund, int)


def refund_tool(effect: Effect, api: PaymentsApi) -> Tool:
    @tool(REFUND, effect=effect)
    async def refund(order: Refund, context: ToolContext) -> int | None:
        return await api.send("POST", context.idempotency_key, order.model_dump())

    @refund.reconciler
    async def look_up(order: Refund, context: ToolContext) -> Applied | Absent:
        number = await api.send("GET", context.idempotency_key)
        return Absent() if number is None else Applied(number)

    return refund


@graph("demo.crash.settle")
def settle(g: Builder[Refund]) -> Ref[int]:
    return g.tool("pay", REFUND, g.input)


@workflow.defn(name="demo.crash")
class RefundLoop:
    @workflow.run
    async def run(self, task: Task[Refund]) -> int:
        return await Loop(task).run(settle, task.input, key="settle")


@dataclass(frozen=True)
class Refunding:
    """The worker's components, in a form that can be sent to its process."""

    effect: Effect
    api: PaymentsApi

    def components(self) -> list[object]:
        return [RefundLoop, refund_tool(self.effect, self.api)]


class PaymentService(TCPServer):  # HTTPServer would also ask DNS.
    """Serves on loopback inside a `with` block. Unless it `deduplicates`, every POST pays a refund."""

    def __init__(self, *, deduplicates: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api = PaymentsApi(f"http://127.0.0.1:{self.server_address[1]}/refunds")
        self.deduplicates = deduplicates
        self.posts = self.lookups = 0
        self.refunds: list[str] = []
        """The key of each refund that was paid."""

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: PaymentService

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.posts += 1
        key = self.headers["idempotency-key"]
        if not (self.server.deduplicates and key in self.server.refunds):
            self.server.refunds.append(key)
        self._answer()

    def do_GET(self) -> None:
        self.server.lookups += 1
        self._answer()

    def _answer(self) -> None:
        key, refunds = self.headers["idempotency-key"], self.server.refunds
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(refunds.index(key) + 1 if key in refunds else None).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Stay off the terminal."""
