"""The worker's side of Ditto Runtime: node activities, stores, providers and tools."""

from typing import TYPE_CHECKING

from ditto_runtime._internal import lazy_names

if TYPE_CHECKING:
    from ._engine._settings import McpServer, ModelProfile, Settings
    from ._engine.models._messages import Model, ModelReply, ModelRequest
    from ._engine.operations._encryption import data_converter
    from ._engine.operations._rebuild import rebuild_receipts
    from ._engine.plain._decorator import effect, idempotency_key
    from ._engine.plain._plugin import EffectsPlugin
    from ._engine.stores._bundle import Stores
    from ._engine.stores._grants import Grant
    from ._engine.stores._ledger import Spending
    from ._engine.stores._receipts import Receipt
    from ._families import verify_report
    from ._families.agent._attach import attach
    from ._families.agent.web._entry import ag_ui_app
    from ._families.analysis._sources import store_source
    from ._families.analysis.code._project import open_project
    from ._families.jobs._task import set_job_policy
    from ._plugin import WorkerPlugin
    from ._publishing._export import export_files
    from ._publishing._findings import ReportVerification
    from ._sandbox._access import run_in_sandbox
    from ._sandbox._result import SandboxRun
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = [
    "EffectsPlugin",
    "Grant",
    "McpServer",
    "Model",
    "ModelProfile",
    "ModelReply",
    "ModelRequest",
    "Receipt",
    "ReportVerification",
    "SandboxRun",
    "Settings",
    "Spending",
    "Stores",
    "WorkerPlugin",
    "ag_ui_app",
    "attach",
    "data_converter",
    "effect",
    "export_files",
    "idempotency_key",
    "open_project",
    "rebuild_receipts",
    "run_in_sandbox",
    "set_job_policy",
    "store_source",
    "verify_report",
]
