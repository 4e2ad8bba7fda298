"""The worker's side of Ditto Runtime: node activities, stores, providers and tools."""

from ._analysis._code._project import open_project
from ._analysis._sources import store_source
from ._export import export_files
from ._jobs._case import set_job_policy
from ._plugin import WorkerPlugin
from ._reports._findings import Verification
from ._reports._verify import verify_report
from ._sandbox import SandboxRun
from ._sandbox._access import run_in_sandbox
from ._settings import McpServer, ModelProfile, Settings
from ._stores._bundle import Stores
from ._stores._grants import Grant
from ._stores._receipts import Receipt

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
    "export_files",
    "open_project",
    "run_in_sandbox",
    "set_job_policy",
    "store_source",
    "verify_report",
]
