"""`dittoctl demo`."""

from pathlib import Path

import click

from .._options import Payload, TaskFlags, choose, command, out_option, task_options
from .._output import Output


@command("demo")
@click.argument("name", default="query")
@click.option("--scenario", help="Which of the demo's scenarios to run.")
@click.option("--list", "listing", is_flag=True, help="List the demos.")
@out_option
@task_options
async def demo(
    out: Output, flags: TaskFlags, name: str, scenario: str | None, listing: bool, folder: Path | None
) -> Payload:
    """Run a bundled example. It needs no set-up.

    It uses the configured model, or else one whose replies were written in advance. Everything else is real.
    """
    from .._families import PRESENTERS
    from .._presenter import DemoCall

    demos = {demo.name: demo for presenter in PRESENTERS for demo in presenter.demos()}
    if listing:
        out.table(["Demo", "Shows"], [[each.name, each.summary] for each in demos.values()])
        return {
            "demos": [
                {"name": d.name, "summary": d.summary, "scenarios": d.scenarios} for d in demos.values()
            ]
        }
    scenarios = demos[choose("demo", name, demos)].scenarios
    if scenario is not None:
        choose("scenario", scenario, scenarios)
    return await demos[name].run(
        DemoCall(out, flags, scenario or next(iter(scenarios), None), folder, PRESENTERS)
    )
