"""The Graphs and tools of a Loop that is upgraded. Each effect is a line in the file that the input names."""

from ditto_runtime import Builder, Ref, graph, tool


def _write(ledger, line):
    with open(ledger, "a") as file:
        print(line, file=file)
    return line


@tool
def hold(ledger: str) -> str:
    return _write(ledger, "held")


@tool
def insure(ledger: str) -> str:
    return _write(ledger, "insured")


@tool(requires_approval=True)
def dispatch(ledger: str) -> str:
    return _write(ledger, "shipped")


@graph("order.reserve")
def reserve(g: Builder[str]) -> Ref[str]:
    return g.tool("hold", hold, g.input)


@graph("order.reserve.v2")
def reserve_v2(g: Builder[str]) -> Ref[str]:
    policy = g.memory.get("policy", keys=["policy"])
    insured = g.tool("insure", insure, g.input.after(policy))
    return g.tool("hold", hold, g.input.after(insured))


@graph("order.ship")
def ship(g: Builder[str]) -> Ref[str]:
    return g.tool("dispatch", dispatch, g.input)
