"""A client that is older than its worker reads results that have gained fields."""

from typing import Any

import pytest
from pydantic import ValidationError

from ditto_runtime import Task, TaskHandle, Value
from ditto_runtime._internal import PayloadConverter
from ditto_workflows.agent import AgentResult
from ditto_workflows.analysis import Result
from ditto_workflows.conversation import State
from ditto_workflows.jobs import JobResult

NEW = {"added_later": 1}
STORED = {"sha256": "0" * 64, "size": 2}
FILE = {"file": "a.md", "sha256": "0" * 64, "bytes": 2}
AGENT = {"started_at": "2031-01-02T00:00:00Z", "status": "completed", "stop_reason": "completed"}
REPORT = {"task_id": "t", "status": "completed", "summary": "", "report": STORED | NEW, "files": [FILE | NEW]}
VIEW = {"session_id": "c", "revision": 1, "kind": "completed", "text": "Paid."}


class Total(Value):
    cents: int


def converted(plain, kind):
    converter = PayloadConverter()
    return converter.from_payload(converter.to_payload(plain), kind)


class Finished:
    """Stands for a client and for its handle of a run that has ended."""

    run_id = None

    def __init__(self, plain):
        self.plain = plain

    def get_workflow_handle(self, id):
        return self

    async def result(self):
        return self.plain


@pytest.mark.parametrize(
    ("kind", "plain"),
    [
        (AgentResult[Any], AGENT | {"turns": STORED | NEW}),
        (AgentResult[Total], AGENT | {"turns": STORED, "answer": {"cents": 5}}),
        (Result, REPORT | {"mode": "query"}),
        (JobResult, REPORT | {"stop_reason": "completed", "total_cents": 5, "scripted": True}),
        (State, {"id": "c", "status": "completed", "view": VIEW | NEW, "files": [FILE | NEW]}),
    ],
)
async def test_a_bundled_result_may_gain_fields(kind, plain):
    result = await TaskHandle(Finished(plain | NEW), "default", "t", kind).result()
    assert result.status == "completed"
    assert "added_later" not in result.model_dump_json()
    assert converted(plain | NEW, kind) == result


@pytest.mark.parametrize(
    ("kind", "plain"),
    [
        (Total, {"cents": 5} | NEW),
        (AgentResult[Total], AGENT | {"turns": STORED, "answer": {"cents": 5} | NEW}),
        (Task[str], {"id": "t", "input": ""} | NEW),
    ],
)
def test_inputs_and_a_users_values_still_refuse_them(kind, plain):
    with pytest.raises(ValidationError, match="added_later"):
        converted(plain, kind)
