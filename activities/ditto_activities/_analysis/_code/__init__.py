"""The tools of the code modes."""

from . import _baseline, _patching, _project, _searching

COMPONENTS: list[object] = [_project, _searching, _baseline, _patching]
