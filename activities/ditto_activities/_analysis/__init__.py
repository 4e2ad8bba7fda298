"""The tools of the data and code workflows."""

from ditto_workflows.analysis import MODES

from . import _code, _data, _publish, _sources, _stages

COMPONENTS: list[object] = [
    *MODES.values(),
    _sources,
    _stages,
    _publish,
    *_data.COMPONENTS,
    *_code.COMPONENTS,
]
