"""Keeps a fork or a rehearsal to the nodes, where a worker can stop an effect, and hands its origin to its children."""

from collections.abc import Sequence
from typing import Any, NoReturn

from temporalio import worker, workflow

from . import _nodes as nodes
from ._approvals import _RESOLVE, _RETRACT, ASK, WITHDRAW
from ._errors import DittoError
from ._run import Run
from ._task import Origin, Task

_NODES = {each.name for each in vars(nodes).values() if isinstance(each, nodes.Node)}
_WITHIN_TREE = (ASK, WITHDRAW, _RESOLVE, _RETRACT)


class Confinement(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        self._outbound = _Outbound(outbound)
        super().init(self._outbound)

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        match input.args:
            case [Task() as task]:
                self._outbound.given = task.origin
        return await self.next.execute_workflow(input)


class _Outbound(worker.WorkflowOutboundInterceptor):
    given: Origin | None = None

    @property
    def _origin(self) -> Origin | None:
        run = Run.current()
        return (run and run.claim and run.claim.origin) or self.given

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        if input.activity not in _NODES:
            self._refuse(f"run the activity {input.activity}")
        return self.next.start_activity(input)

    def start_local_activity(self, input: worker.StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        if input.activity not in _NODES:
            self._refuse(f"run the activity {input.activity}")
        return self.next.start_local_activity(input)

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        match input.args:
            case [{"scope": {"claim": {"origin": dict()}}}]:  # A Graph.
                pass
            case _:
                input.args = self._handed_on(input.args, f"start the workflow {input.workflow}")
        return await self.next.start_child_workflow(input)

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        input.args = self._handed_on(input.args, "continue as new without a Task")
        self.next.continue_as_new(input)

    async def signal_external_workflow(self, input: worker.SignalExternalWorkflowInput) -> None:
        if input.signal not in _WITHIN_TREE:
            self._refuse(f"signal the workflow {input.workflow_id}")
        await self.next.signal_external_workflow(input)

    async def start_nexus_operation(
        self, input: worker.StartNexusOperationInput[Any, Any]
    ) -> workflow.NexusOperationHandle[Any]:
        self._refuse(f"call the Nexus service {input.service}")
        return await self.next.start_nexus_operation(input)

    def _handed_on(self, args: Sequence[Any], otherwise: str) -> Sequence[Any]:
        match args:
            case [Task() as task] if self._origin is not None:
                return [task.model_copy(update={"origin": self._origin})]
        self._refuse(otherwise)
        return args

    def _refuse(self, action: str) -> None:
        if (origin := self._origin) is not None and origin.effects != "send":
            raise DittoError(
                "NOT_SENT",
                f"A fork or a rehearsal may not {action}, since no receipt would tell whether that repeats an "
                "effect. Make it a tool.",
            )
