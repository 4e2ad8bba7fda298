"""The tools behind conversations."""

from ditto_workflows.release import _application

from . import _release

COMPONENTS: list[object] = [_application, _release]
