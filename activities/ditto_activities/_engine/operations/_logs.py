"""A worker's log: one line for each record, without the environment's secrets."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

from .._redaction import masked, secrets
from ._labels import LABELS

_WORKFLOW_ID = re.compile(r"ditto(?:-graph)?/(?P<tenant>[\w-]+)/(?P<task>[\w-]+)")
_TEMPORAL_FIELDS = ("workflow_id", "workflow_type", "activity_type", "attempt", "task_queue")


class LogFormatter(logging.Formatter):
    """Writes a JSON object, or the same fields as text."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets = secrets()

    def format(self, record: logging.LogRecord) -> str:
        head = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
        }
        fields = {"message": masked(record.getMessage(), self._secrets), **_context(record)}
        if record.exc_info:
            fields["exception"] = masked(self.formatException(record.exc_info), self._secrets)
        if self._as_json:
            return json.dumps(head | fields, default=str)
        return " ".join([*head.values(), *(f"{name}={value!r}" for name, value in fields.items())])


def _context(record: logging.LogRecord) -> dict[str, Any]:
    given = vars(record)
    temporal = given.get("temporal_activity") or given.get("temporal_workflow") or {}
    fields = {name: temporal[name] for name in _TEMPORAL_FIELDS if name in temporal}
    if named := _WORKFLOW_ID.match(fields.get("workflow_id") or ""):
        fields |= named.groupdict()
    return fields | (LABELS.get() or {}) | dict(given.get("ditto", {}))
