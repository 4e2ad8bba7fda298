"""Runs untrusted commands in Docker or bubblewrap, never on the host."""

from .._engine._sandbox_settings import SandboxSettings
from ._result import SandboxRun
from ._runner import Sandbox

__all__ = ["Sandbox", "SandboxRun", "SandboxSettings"]
