"""The worker's side of Ditto Runtime: node activities, stores, providers and tools."""

from ._analysis._sources import store_source
from ._export import export_files
from ._plugin import WorkerPlugin
from ._settings import ModelProfile, Settings
from ._stores._bundle import Stores
from ._stores._grants import Grant
from ._stores._receipts import Receipt

__all__ = [
    "Grant",
    "ModelProfile",
    "Receipt",
    "Settings",
    "Stores",
    "WorkerPlugin",
    "export_files",
    "store_source",
]
