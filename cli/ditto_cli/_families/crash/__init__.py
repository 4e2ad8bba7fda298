"""The refund example, whose Loop exists only for its demo."""

from ditto_cli._presenter import Demo, Presenter


def _load_demos() -> list[Demo]:
    from ._demos import DEMOS

    return DEMOS


PRESENTER = Presenter(demos=_load_demos)
