"""The tools behind conversations."""

from ditto_workflows.release import _application

from . import _journal, _release

COMPONENTS: list[object] = [_application, _journal, _release]
