"""What a client may send: the names and arguments of the updates, signals and query."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from ditto_runtime import Value

from .._fields import NOT_BLANK
from ._request import Id

MESSAGE, CHOOSE, CANCEL, RESUME = "ditto.message", "ditto.choose", "ditto.cancel", "ditto.resume"
STATE = "ditto.state"


class Command(Value):
    """What every update and signal may carry."""

    wait: StrictBool = True
    """An update answers once its revision is finished. False answers as soon as it is accepted."""
    pin: str | None = None
    """A digest of the application and setup that the sender means, since Temporal joins any running ID."""


class Send(Command):
    message_id: Id
    text: Annotated[str, Field(max_length=8000), NOT_BLANK]
    revision: StrictInt = 0
    token: Annotated[str, Field(max_length=200)] | None = None
    model: Annotated[str, Field(max_length=200)] | None = None
    """The model for this message and those after it, in place of the task's."""


class Choose(Command):
    choice: Annotated[str, Field(max_length=200)]
    revision: StrictInt
    token: Annotated[str, Field(max_length=200)] | None = None


class Cancel(Command):
    revision: StrictInt | None = None


class Resume(Command):
    revision: StrictInt | None = None
