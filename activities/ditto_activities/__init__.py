"""The worker's side of Ditto Runtime: node activities, stores, providers and tools."""

from typing import TYPE_CHECKING

from ditto_runtime._lazy import lazy_names

if TYPE_CHECKING:
    from ._analysis._code._project import open_project
    from ._analysis._sources import store_source
    from ._export import export_files
    from ._jobs._case import set_job_policy
    from ._operations._encryption import data_converter
    from ._plugin import WorkerPlugin
    from ._sandbox import SandboxRun
    from ._sandbox._access import run_in_sandbox
    from ._settings import McpServer, ModelProfile, Settings
    from ._stores._bundle import Stores
    from ._stores._grants import Grant
    from ._stores._receipts import Receipt
    from ._verify import ReportVerification, verify_report
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "Grant": "._stores._grants",
            "McpServer": "._settings",
            "ModelProfile": "._settings",
            "Receipt": "._stores._receipts",
            "SandboxRun": "._sandbox",
            "Settings": "._settings",
            "Stores": "._stores._bundle",
            "ReportVerification": "._verify",
            "WorkerPlugin": "._plugin",
            "data_converter": "._operations._encryption",
            "export_files": "._export",
            "open_project": "._analysis._code._project",
            "run_in_sandbox": "._sandbox._access",
            "set_job_policy": "._jobs._case",
            "store_source": "._analysis._sources",
            "verify_report": "._verify",
        },
    )

__all__ = [
    "Grant",
    "McpServer",
    "ModelProfile",
    "Receipt",
    "ReportVerification",
    "SandboxRun",
    "Settings",
    "Stores",
    "WorkerPlugin",
    "data_converter",
    "export_files",
    "open_project",
    "run_in_sandbox",
    "set_job_policy",
    "store_source",
    "verify_report",
]
