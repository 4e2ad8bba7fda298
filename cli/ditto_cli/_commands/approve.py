"""`dittoctl approve`."""

from typing import Any

from .._options import Payload, answer_options, command
from .._output import Output


@command("approve")
@answer_options
async def approve(out: Output, **arguments: Any) -> Payload:
    """Let a waiting call run. ASK_ID is needed if several wait."""
    from .._tasks import answer

    return await answer(out, "approve", **arguments)
