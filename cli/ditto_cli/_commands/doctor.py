"""`dittoctl doctor`."""

from .._options import Payload, command
from .._output import Output


@command("doctor")
async def doctor(out: Output) -> Payload:
    """Check what is configured. It installs nothing, and sends nothing to the model."""
    from .._doctor import diagnose
    from .._sdk_log import silence_temporal

    silence_temporal()
    checks = await diagnose()
    out.table(["Check", "Status", "Detail"], checks)
    out.exit_code = int(any(check.status == "failed" for check in checks))
    return {"status": "failed" if out.exit_code else "ok", "checks": [check._asdict() for check in checks]}
