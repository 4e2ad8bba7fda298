"""The bundled families' presenters."""

from collections.abc import Sequence
from types import ModuleType

from .._loading import defined_in
from .._presenter import Presenter
from . import agent, analysis, conversation, crash, jobs, release

# Demos are listed in this order, and a result goes to the first presenter that it fits.
PRESENTERS: Sequence[Presenter] = tuple(
    each.PRESENTER for each in (analysis, conversation, release, crash, jobs, agent)
)


def presenters(modules: Sequence[ModuleType] = ()) -> list[Presenter]:
    """Give those of the loaded `modules`, and then the bundled ones."""
    return [*defined_in(modules, Presenter), *PRESENTERS]
