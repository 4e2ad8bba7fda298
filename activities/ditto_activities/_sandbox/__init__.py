"""Runs untrusted commands in Docker or bubblewrap, never on the host."""

from .._engine._sandbox_settings import SandboxSettings
from ._runner import Sandbox
from ._shapes import SandboxRun

__all__ = ["Sandbox", "SandboxRun", "SandboxSettings"]
