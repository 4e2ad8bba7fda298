"""One Graph as several releases have it."""

from ditto_runtime import Builder, Loop, Ref, Task, define_loop, graph, tool

STEPS = {
    "first": [("pay", "pay"), ("wrap", "wrap")],
    "added": [("check", "check"), ("pay", "pay"), ("wrap", "wrap")],
    "swapped": [("wrap", "wrap"), ("pay", "pay")],
    "renamed": [("charge", "pay"), ("wrap", "wrap")],
    "retooled": [("pay", "check"), ("wrap", "wrap")],
}
RAN = []


def _tool(name, **options):
    @tool(name, **options)
    async def step(order: str) -> str:
        RAN.append((name, order))
        return name

    return step


TOOLS = {name: _tool(name, requires_approval=name == "ship") for name in ("check", "pay", "wrap", "ship")}


def release(name):
    """Give that release's components. Each has its own classes, under the same workflow types."""

    def build(g: Builder[str]) -> Ref[str]:
        last = g.input
        for id, name in (*steps, ("ship", "ship")):
            last = g.tool(id, TOOLS[name], g.input.after(last))
        return last

    steps, build.__qualname__ = STEPS[name], "build"
    order = graph("test.order")(build)

    async def plan(task: Task[str]) -> str:
        return await Loop(task).run(order, task.input, key="order")

    return [order, define_loop("test.shipping", plan), *TOOLS.values()]
