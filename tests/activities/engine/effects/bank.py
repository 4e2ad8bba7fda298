"""A real HTTP target that counts its own payments, and a tool of each effect kind that calls it."""

import json
import threading
import uuid
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from pydantic import BaseModel

from ditto_runtime import Absent, Applied, ToolContext, ToolError, gate, tool
from tests.activities.engine.effects.plans import Call, Calls

KINDS = ("read", "idempotent", "reconcilable", "once")


class Account:
    """`faults` are what happens to its first requests, one each.

    `stall` waits for `release` and then pays, `pay_and_stall` waits before it answers, `drop` and `pay_and_drop`
    hang up, and `refuse` answers 402. Only the idempotent tool's requests are deduplicated.
    """

    def __init__(self, url, faults):
        self.url, self.faults = url, deque(faults)
        self.requests, self.finished, self.payments = [], 0, []
        self.release, self.lock = threading.Event(), threading.Lock()
        self.refused_up_to = {}
        self.reachable = True
        self.stall_gate = False
        self.at_gate = 0

    def call(self, tool, *, by_model=True, **arguments):
        return Call(tool=tool, arguments={"url": self.url, **arguments}, by_model=by_model)

    def pay(self, body):
        with self.lock:
            self.requests.append(body)
            fault = self.faults.popleft() if self.faults else ""
        try:
            if fault == "stall":
                self.release.wait()
            with self.lock:
                if fault == "refuse" or body["fence"] <= self.refused_up_to.get(body["key"], -1):
                    return 402, None
                repeated = body["kind"] == "idempotent" and body["key"] in self.payments
                if fault != "drop" and body["kind"] != "read" and not repeated:
                    self.payments.append(body["key"])
            if fault == "pay_and_stall":
                self.release.wait()
            return None if fault.endswith("drop") else (200, "paid")
        finally:
            with self.lock:
                self.finished += 1

    def inquire(self, body):
        """Say whether a key was paid. If it was not, the requests sent so far never will be."""
        with self.lock:
            if not self.reachable:
                return 503, None
            self.refused_up_to[body["key"]] = body["fence"]
            return 200, body["key"] in self.payments

    def gate(self, _):
        self.at_gate += 1
        if self.stall_gate and self.at_gate == 1:
            self.release.wait()
        return 200, None

    def idle(self):
        return self.finished == len(self.requests)


class Bank(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.accounts = {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def account(self, *faults):
        name = uuid.uuid4().hex
        self.accounts[name] = Account(f"http://127.0.0.1:{self.server_address[1]}/{name}", faults)
        return self.accounts[name]

    def __exit__(self, *_):
        for account in self.accounts.values():
            account.release.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        _, name, action = self.path.split("/")
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if answer := getattr(self.server.accounts[name], action)(body):
            with suppress(ConnectionError):
                self.send_response(answer[0])
                self.end_headers()
                self.wfile.write(json.dumps(answer[1]).encode())

    def log_message(self, *_):
        pass


class Payment(BaseModel):
    url: str
    cents: int = 100
    order: str | None = None


async def _post(url, context, **body):
    body |= {"key": context.idempotency_key, "fence": context.fencing_token}
    async with httpx.AsyncClient(timeout=None, verify=False, trust_env=False) as client:
        response = await client.post(url, json=body)
    if response.status_code == 402:
        raise ToolError("The bank refused.")
    return response.raise_for_status().json()


def _paying(name, kind, **options):
    @tool(name, effect=kind, business_key=lambda payment: payment.order, **options)
    async def pay(payment: Payment, context: ToolContext) -> str:
        return await _post(f"{payment.url}/pay", context, kind=kind, cents=payment.cents)

    @pay.reconciler
    async def inquire(payment: Payment, context: ToolContext):
        return Applied("paid") if await _post(f"{payment.url}/inquire", context) else Absent(resend=True)

    return pay


@gate
async def asks_the_bank(call, context):
    if call.name == "gated":
        await _post(f"{call.arguments['url']}/gate", context)


COMPONENTS = [
    Calls,
    asks_the_bank,
    _paying("gated", "once"),
    *(_paying(kind, kind) for kind in KINDS),
    *(_paying(f"hasty_{kind}", kind, timeout=3, attempts=5) for kind in KINDS),
]
BY_NAME = f"{__name__}:COMPONENTS"
LOCAL = [Calls, *(_paying(kind, kind, local=True) for kind in KINDS)]
LOCAL_BY_NAME = f"{__name__}:LOCAL"
