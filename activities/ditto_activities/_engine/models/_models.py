"""A worker's models by name, and what holds for a reply whichever of them gave it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial

from ditto_runtime import DittoError
from ditto_runtime._internal import Step

from .._settings import ModelProfile, Settings
from ..stores._ledger import Ledger
from ._bodies import greatest_output
from ._endpoint import find_endpoint
from ._faults import ModelError
from ._http import Clients
from ._http_model import HttpModel
from ._messages import Model, ModelReply, ModelRequest
from ._meter import Meter
from ._named import NamedModel
from ._own_model import OwnModel
from ._prices import with_window
from ._replies import finish
from ._sends import note_failure

_log = logging.getLogger("ditto.models")


class Models:
    """The configured models, behind one pool of connections. It never retries; Temporal does."""

    def __init__(
        self, settings: Settings, own: Mapping[str, Model] | None = None, ledger: Ledger | None = None
    ) -> None:
        self._settings, self._own = settings, own or {}
        self._meter = Meter(settings, ledger) if ledger else None
        self._named: dict[str | None, NamedModel] = {}
        self._clients = Clients()

    def profile(self, name: str | None = None) -> ModelProfile:
        """Return a model's profile with its `base_url` and window filled in, without connecting.

        None is the configured model. Raises MODEL_NOT_CONFIGURED or PROVIDER_NOT_FOUND.
        """
        return self.find(name).profile

    def find(self, name: str | None) -> NamedModel:
        name = name or self._settings.model
        if name not in self._named:
            self._named.setdefault(name, self._open(name))
        return self._named[name]

    def chain(self, name: str | None) -> list[NamedModel]:
        """Give a model and then its fallbacks. Their own fallbacks are not followed."""
        first = self.find(name)
        return [self.find(each) for each in dict.fromkeys([first.name, *first.profile.fallback])]

    async def complete(
        self,
        name: str | None,
        request: ModelRequest,
        step: Step | None = None,
        on_fallback: Callable[[], None] | None = None,
    ) -> ModelReply:
        """Get one reply, charged to `step`. A transient fault raises a retryable DittoError.

        `on_fallback` is told when the pieces so far belong to a model that has been given up.
        """
        if (name or self._settings.model) not in self._named:
            # Loading the price table would hold up other activities.
            await asyncio.to_thread(self.chain, name)
        chain = self.chain(name)
        ask: Callable[[NamedModel, ModelRequest], Awaitable[ModelReply]] = NamedModel.complete
        if step is not None and self._meter is not None:
            self._meter.require_prices(step, chain)
            ask = partial(self._meter.complete, step)
        errors: list[DittoError] = []
        for model in chain:
            if errors:
                _log.warning("Falling back to %s. %s", model.name, errors[-1].message)
                if on_fallback is not None:
                    on_fallback()
            try:
                reply = await ask(model, request)
            except DittoError as error:
                note_failure(model.name, error)
                # Once the first model has failed, any fault of another leaves the rest worth trying.
                if not errors and not (isinstance(error, ModelError) and error.unavailable):
                    raise
                errors.append(error)
            else:
                return finish(model.label, request, reply)
        raise _most_hopeful(errors)

    async def aclose(self) -> None:
        await self._clients.aclose()

    def _open(self, name: str | None) -> NamedModel:
        if name is not None and name in self._own:
            profile = with_window(self._settings.models.get(name) or ModelProfile(model=name))
            own = OwnModel(name, profile, self._own[name])
            return NamedModel(f"Model {name}", profile, own, own.greatest_output)
        endpoint = find_endpoint(self._settings, name)
        endpoint = replace(endpoint, profile=with_window(endpoint.profile))
        model = HttpModel(endpoint, self._clients)
        return NamedModel(endpoint.label, endpoint.profile, model, partial(greatest_output, endpoint))


def _most_hopeful(errors: list[DittoError]) -> DittoError:
    """Let a model that may come back decide the retry, whatever was wrong with the others."""
    if len(errors) == 1:
        return errors[0]
    chosen = next((error for error in errors if not error.non_retryable), errors[-1])
    delay = chosen.next_retry_delay
    return DittoError(
        chosen.code,
        " Its fallback failed too: ".join(error.message for error in errors),
        retryable=not chosen.non_retryable,
        retry_after=delay.total_seconds() if delay else None,
    )
