"""The query `ditto.agent.calls`, with which a display follows an agent's calls."""

from temporalio import workflow

from ditto_runtime import ToolCall, ToolDispatchResult, Value

CALLS = "ditto.agent.calls"
CALLS_PER_PAGE = 64


class CallEvent(Value):
    """A call that has begun or, with a `result`, ended. Long arguments are left out."""

    step: int
    call: ToolCall
    result: ToolDispatchResult | None = None


class CallLog:
    """The events of one workflow run, whichever of its agents they come from."""

    def __init__(self) -> None:
        self.events: list[CallEvent] = []

    @classmethod
    def current(cls) -> "CallLog":
        log: CallLog | None = getattr(workflow.get_query_handler(CALLS), "__self__", None)
        if log is None:
            log = cls()
            workflow.set_query_handler(CALLS, log.page)
        return log

    def page(self, start: int = 0) -> list[CallEvent]:
        return self.events[start : start + CALLS_PER_PAGE]
