"""How long a node may take, and how it is tried again."""

from typing import Annotated

from pydantic import Field

from ._values import Value


class NodePolicy(Value):
    """Set it for a node with `Builder.policy`, or for a worker in `Settings.policies`. None keeps the default.

    Workers apply it, so a change reaches running tasks and cannot fail a replay.
    """

    outage_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """How long to wait for a store or the provider, from its first failure."""
    attempts: Annotated[int, Field(ge=1, le=100)] | None = None
    """How often to try after other failures that may pass. For a tool, it replaces the tool's own `attempts`."""
    timeout_seconds: Annotated[float, Field(gt=0, lt=24 * 3600)] | None = None
    """Bounds one attempt. A tool's or a model profile's own timeout still applies."""
