"""Sets up Temporal's own logging and metrics. Nothing listens unless it was configured."""

import logging

from temporalio import activity, runtime, workflow

from ditto_runtime import DittoError

from ._logs import LogFormatter


def observe_process(*, level: str, as_json: bool, metrics: str | None) -> None:
    """Send every log to stderr, and serve metrics at `HOST:PORT`. Call it once, before connecting."""
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(as_json=as_json))
    logging.basicConfig(level=level, handlers=[handler], force=True)
    for name in ("httpx", "httpcore"):  # They log each URL, which may hold a key.
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
    activity.logger.activity_info_on_message = workflow.logger.workflow_info_on_message = False
    telemetry = runtime.TelemetryConfig(
        logging=runtime.LoggingConfig(
            filter=runtime.TelemetryFilter(
                core_level="INFO" if level == "DEBUG" else "WARN", other_level="ERROR"
            ),
            forwarding=runtime.LogForwardingConfig(
                logging.getLogger("temporalio.core"), append_target_to_name=False
            ),
        ),
        metrics=runtime.PrometheusConfig(metrics, counters_total_suffix=True) if metrics else None,
    )
    try:
        runtime.Runtime.set_default(runtime.Runtime(telemetry=telemetry), error_if_already_set=False)
    except (ValueError, RuntimeError) as error:
        raise DittoError(
            "INVALID_SETTINGS",
            f"Metrics cannot be served at {metrics}: {error}. Give a free IP:PORT, such as 127.0.0.1:9464.",
        ) from None
