"""An application that pays claims, the bank that counts its payments, and a model that fills in its form."""

import asyncio
import re
from collections import defaultdict
from dataclasses import dataclass, field

from pydantic import BaseModel
from temporalio import workflow

from ditto_runtime import Builder, Loop, Ref, Task, ToolContext, ToolError, graph, tool
from ditto_workflows.conversation import Application, Blocked, Conversation, Done
from tests import support


class Claim(BaseModel):
    euros: int
    note: str = "none"
    plan: str = "plain"


class Payment(BaseModel):
    to: str
    euros: int


@dataclass
class Bank:
    paid: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    released: dict[str, asyncio.Event] = field(default_factory=lambda: defaultdict(asyncio.Event))
    closed_to: set[str] = field(default_factory=set)


FEE = 1
"""The bank answers for a fee only once its payee is `released`."""


async def _send(payment: Payment, context: ToolContext) -> str:
    bank = context.get_extension(Bank)
    if payment.to in bank.closed_to:
        raise ToolError("The account is closed.", code="CLOSED")
    bank.paid[payment.to].append(payment.euros)
    if payment.euros == FEE:
        await bank.released[payment.to].wait()
    return "paid"


@tool("pay", effect="once")
async def pay(payment: Payment, context: ToolContext) -> str:
    return await _send(payment, context)


@tool("pay_large", effect="once", requires_approval=True)
async def pay_large(payment: Payment, context: ToolContext) -> str:
    return await _send(payment, context)


@graph("expenses.pay")
def paying(g: Builder[Payment]) -> Ref[str]:
    return g.tool("pay", g.input.map(lambda it: pay_large if it.euros > 100 else pay), g.input)


@graph("expenses.pay_with_fee")
def paying_with_fee(g: Builder[Payment]) -> Ref[str]:
    g.tool("fee", pay, g.input.map(lambda it: Payment(to=it.to, euros=FEE)))
    return g.tool("pay", pay_large, g.input)


@graph("expenses.book")
def booking(g: Builder[Payment]) -> Ref[None]:
    return g.memory.get("read", keys=g.input.map(lambda it: [f"ledger/{it.to}"])).map(lambda _: None)


@workflow.defn(name="expenses.payment")
class PaymentLoop:
    @workflow.run
    async def run(self, task: Task[Payment]) -> str:
        return await Loop(task).run(paying, task.input, key="pay")


async def settle(loop, request):
    """Its answer is what it was told of the earlier revisions."""
    claim, payment = request.needs, Payment(to=request.id, euros=request.needs.euros)
    if claim.plan == "instalments":
        for euros in range(2, 14):
            await loop.run(paying, Payment(to=request.id, euros=euros), key=f"pay-{euros}")
        return Blocked(reason="LIMIT", text="That is all for today.")
    if claim.plan == "child":
        await request.run(PaymentLoop.run, payment)
    elif claim.plan == "beside":
        await loop.run(paying_with_fee, payment, key="pay")
    else:
        if claim.plan == "after":
            await loop.run(paying, Payment(to=request.id, euros=FEE), key="fee")
        if claim.plan == "blocked" and request.revision == 1:
            return Blocked(reason="TOO_EARLY", text="Not yet.")
        await loop.run(paying, payment, key="pay")
    if claim.plan == "booked":
        await loop.run(booking, payment, key="book")
    told = [
        (each.revision, each.status, each.needs.get("euros"), [it.arguments["euros"] for it in each.effects])
        for each in request.earlier
    ]
    return Done(text=f"Paid {claim.euros} after {told}.")


EXPENSES = Application(name="expenses", purpose="It pays claims.", needs=Claim, work=settle)


def fill_form(request):
    """Take each message for a request, and quote whatever the newest one says."""
    turn, text = re.findall(r"\[(user-\d+)\] (.{1,80})", request.text)[-1]
    form = {"intent": "status" if text == "Status?" else "request"}
    evidence = {"intent": {"turn_id": turn, "quote": text}}
    for name, pattern in {"euros": r"(\d+) EUR", "note": r"note: (\w+)", "plan": r"plan: (\w+)"}.items():
        if found := re.search(pattern, text):
            form[name], evidence[name] = found[1], {"turn_id": turn, "quote": found[0]}
    return form | {"evidence": evidence}


class Claimant(Conversation):
    """A conversation, with its approver's view and its account."""

    def __init__(self, ditto, bank, id, layout, setup=None):
        super().__init__(ditto, EXPENSES, id, setup, layout=layout)
        self.task, self.paid, self.release = ditto.task(id), bank.paid[id], bank.released[id].set

    async def asks(self):
        return (await self.task.progress(60)).approvals

    async def ask(self):
        return (await support.until(self.asks))[0].id

    async def claim(self, text, **options):
        """Send a claim that needs approval, and give the ask."""
        await self.send(text, wait=False, **options)
        return await self.ask()
