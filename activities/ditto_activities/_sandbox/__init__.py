"""Runs untrusted commands in Docker or bubblewrap, never on the host."""

from ._runner import Sandbox
from ._settings import SandboxSettings
from ._shapes import SandboxRun

__all__ = ["Sandbox", "SandboxRun", "SandboxSettings"]
