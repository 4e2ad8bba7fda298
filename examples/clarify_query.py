"""Asks until a data question is exact, and then answers it with the `query` mode.

dittoctl chat sales --app examples/clarify_query.py --source sales.csv
"""

from typing import Annotated

from pydantic import BaseModel, Field

from ditto_runtime import Loop
from ditto_workflows.analysis import MODES, Request, Result, Source
from ditto_workflows.conversation import Application, CheckedRequest, Done, Need, Setup


class Tables(Setup):
    sources: tuple[Source, ...]


class Question(BaseModel):
    measure: Annotated[str, Need("What should be measured, such as revenue or the number of orders?")]
    rows: Annotated[str, Need("Which rows count, such as only paid orders? You may say all.")]
    group_by: Annotated[str | None, Field(description="What to break the figure down by.")] = None


async def answer(loop: Loop, request: CheckedRequest[Question, Tables]) -> Done:
    asked = request.needs
    instruction = (
        f"Measure: {asked.measure}. Rows that count: {asked.rows}. Group by: {asked.group_by or 'nothing'}."
    )
    result: Result = await request.run(
        MODES["query"].run, Request(sources=request.setup.sources, instruction=instruction)
    )
    folder = f"artifacts/{result.task_id}"
    files = tuple(each.model_copy(update={"file": f"{folder}/{each.file}"}) for each in result.files)
    return Done(text=result.summary or "The query has run.", files=files)


CLARIFY_QUERY = Application(
    name="clarify_query",
    purpose="It answers questions about your tables.",
    setup=Tables,
    needs=Question,
    work=answer,
)
