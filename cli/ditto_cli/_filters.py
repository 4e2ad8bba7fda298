"""The options by which `list` and `retry` choose tasks."""

import functools
import re
from datetime import timedelta
from typing import Any

import click

from ._options import Body, Payload
from ._output import Output

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_STATUSES = ("running", "completed", "stopped", "failed", "cancelled")
_FILTERS = ("status", "workflow", "older_than", "newer_than", "error_code", "waiting", "unknown")


def age(text: str) -> timedelta:
    """An option's type, whose name is what --help shows."""
    if not (found := re.fullmatch(r"([0-9]{1,6})([smhdw])", text)):
        raise click.BadParameter("write a whole number and s, m (minutes), h, d or w, such as 30d.")
    return timedelta(**{_UNITS[found[2]]: int(found[1])})


def filter_options(body: Body) -> Body:
    """Add the filters, as the one parameter `filters`. It holds those that were given, as `Ditto.tasks` names them."""

    @click.option("--status", type=click.Choice(_STATUSES), help="Only tasks with this status.")
    @click.option("--type", "workflow", metavar="TYPE", help="Only this workflow type, such as ditto.agent.")
    @click.option("--older-than", type=age, help="Only those last started longer ago, such as 2h.")
    @click.option("--newer-than", type=age, help="Only those last started since, such as 30m.")
    @click.option("--error", "error_code", metavar="CODE", help="Only those that failed with this code.")
    @functools.wraps(body)
    async def collect(out: Output, **arguments: Any) -> Payload | None:
        given = {name: arguments.pop(name, None) for name in _FILTERS}
        filters = {name: value for name, value in given.items() if value is not None and value is not False}
        return await body(out, filters=filters, **arguments)

    return collect
