"""The worker's side of Ditto Runtime: node activities, stores, providers and tools."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._export import export_files
from ._operations._encryption import data_converter
from ._plugin import WorkerPlugin
from ._sandbox import SandboxRun
from ._sandbox._access import run_in_sandbox
from ._settings import McpServer, ModelProfile, Settings
from ._stores._bundle import Stores
from ._stores._grants import Grant
from ._stores._receipts import Receipt

if TYPE_CHECKING:
    from ._analysis._code._project import open_project
    from ._analysis._sources import store_source
    from ._jobs._case import set_job_policy
    from ._reports._findings import Verification
    from ._reports._verify import verify_report
else:
    # These load a family's workflows, which most clients never need.
    _HOMES = {
        "open_project": "._analysis._code._project",
        "store_source": "._analysis._sources",
        "set_job_policy": "._jobs._case",
        "Verification": "._reports._findings",
        "verify_report": "._reports._verify",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(_HOMES[name], __name__), name))

    def __dir__():
        return sorted({*globals(), *_HOMES})


__all__ = [
    "Grant",
    "McpServer",
    "ModelProfile",
    "Receipt",
    "SandboxRun",
    "Settings",
    "Stores",
    "Verification",
    "WorkerPlugin",
    "data_converter",
    "export_files",
    "open_project",
    "run_in_sandbox",
    "set_job_policy",
    "store_source",
    "verify_report",
]
