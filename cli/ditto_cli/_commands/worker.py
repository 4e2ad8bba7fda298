"""`dittoctl worker`."""

import asyncio
import logging
from datetime import timedelta
from typing import Any

import click
from click.core import ParameterSource

from .._options import command, load_option
from .._output import Output, debugging

_KINDS = ("main", "model", "sandbox")


def _per_queue(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    whole, limits = param.name == "concurrency", {}
    for each in given:
        kind, _, text = each.partition("=")
        try:
            number = int(text) if whole else float(text)
        except ValueError:
            number = 0
        if kind not in _KINDS or not 0 < number <= 1_000_000:
            wanted = "whole number" if whole else "number"
            raise click.BadParameter(
                f"write main=N, model=N or sandbox=N, with a {wanted} above 0 and up to a million."
            )
        limits[kind] = number
    return limits


@command("worker")
@load_option
@click.option(
    "--serve",
    multiple=True,
    type=click.Choice(_KINDS),
    help="A queue to serve. May be repeated. The default is all that are configured.",
)
@click.option(
    "--concurrency",
    multiple=True,
    metavar="QUEUE=N",
    callback=_per_queue,
    help="Activities at once in this process, such as model=8. The default is 100.",
)
@click.option(
    "--rate",
    multiple=True,
    metavar="QUEUE=N",
    callback=_per_queue,
    help="Activities started per second, by all of the queue's workers together.",
)
@click.option("--deployment", metavar="NAME", help="Turns on Worker Versioning. Needs --build-id.")
@click.option("--build-id", metavar="ID", help="This version of the deployment.")
@click.option(
    "--versioning",
    type=click.Choice(["pinned", "auto-upgrade"]),
    help="For workflows that declare no behaviour. The default is pinned.",
)
@click.option(
    "--drain-seconds",
    type=click.IntRange(1, 86_400),
    default=30,
    show_default=True,
    help="How long running activities get after SIGTERM. Unless it is given, started effects may take longer.",
)
@click.option("--log-format", type=click.Choice(["json", "text"]), default="json", show_default=True)
@click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)
@click.option("--metrics", metavar="IP:PORT", help="Serve Prometheus metrics here.")
async def worker(
    out: Output,
    load: tuple[str, ...],
    serve: tuple[str, ...],
    concurrency: dict[str, int],
    rate: dict[str, float],
    drain_seconds: int,
    log_format: str,
    log_level: str,
    metrics: str | None,
    **version: str | None,
) -> None:
    """Run a worker for your own Temporal. SIGTERM drains it."""
    from ditto_activities import Settings, WorkerPlugin
    from ditto_activities._internal import (
        Queue,
        connect_temporal,
        observe_process,
        run_queues,
        temporal_config,
    )

    from .._loading import load_modules

    settings = Settings.load()
    config = temporal_config()
    address = config.get("target_host")
    if not (address and settings.redis_url):
        raise click.UsageError("Set TEMPORAL_ADDRESS and DITTO_REDIS_URL, or use `dittoctl dev`.")
    names = dict(
        zip(_KINDS, (settings.task_queue, settings.model_queue, settings.sandbox_queue), strict=True)
    )
    served = {kind: name for kind, name in names.items() if name and (kind in serve or not serve)}
    for kind in (*serve, *concurrency, *rate):
        if kind not in served:
            fix = f"Add --serve {kind}" if names[kind] else f"Set DITTO_{kind.upper()}_QUEUE on every worker"
            raise click.UsageError(f"This worker does not serve a {kind} queue. {fix}.")
    options = _versioned(**version)
    if click.get_current_context().get_parameter_source("drain_seconds") is not ParameterSource.DEFAULT:
        options["graceful_shutdown_timeout"] = timedelta(seconds=drain_seconds)
    queues = [
        Queue(name, kind == "main", concurrency.get(kind), rate.get(kind)) for kind, name in served.items()
    ]

    level = "DEBUG" if debugging() else log_level.upper()
    observe_process(level=level, as_json=log_format == "json", metrics=metrics)
    log, facts = logging.getLogger("ditto.worker"), {"temporal_address": address, "queues": served}
    plugin = WorkerPlugin(*load_modules(load), settings=settings)
    async with (
        connect_temporal(config, settings) as client,
        run_queues(client, plugin, queues, **options) as ended,
    ):
        log.info("Ready. SIGTERM or Ctrl-C stops it.", extra={"ditto": facts})
        out.emit({"status": "running", "task_queue": settings.task_queue, **facts})
        try:
            await ended()
        except asyncio.CancelledError:
            log.info("Stopping once running activities finish. Another signal stops at once.")


def _versioned(deployment: str | None, build_id: str | None, versioning: str | None) -> dict[str, Any]:
    from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
    from temporalio.worker import WorkerDeploymentConfig

    if deployment is None and build_id is None and versioning is None:
        return {}
    if not (deployment and build_id) or "." in deployment:
        raise click.UsageError(
            "Worker Versioning needs both --deployment, with no dot in it, and --build-id."
        )
    default = VersioningBehavior.AUTO_UPGRADE if versioning == "auto-upgrade" else VersioningBehavior.PINNED
    version = WorkerDeploymentVersion(deployment, build_id)
    return {"deployment_config": WorkerDeploymentConfig(version, True, default)}
