"""What follows from an analysis. Fixed rules decide it, and the model has no say."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue, ValidationError
from pydantic_core import to_json
from temporalio import workflow

from ditto_runtime import DittoError, Task

from ._definition import ApplicationDefinition
from ._protocol import SUPERSEDED, Record, Verdict
from ._request import Blocked, CheckedRequest, Done, Earlier, Language, cut, in_language
from ._wording import say

_TEXT_LIMIT = 8000
_EFFECTS_SHOWN = 10


class Judge:
    """Decides one revision."""

    def __init__(
        self, application: ApplicationDefinition[Any, Any], task: Task[Any], setup: Any, record: Record
    ) -> None:
        self._application, self._task, self._setup, self._record = application, task, setup, record
        self._values = record.needs

    def triage(self) -> Verdict | None:
        """End a revision that is not a complete request."""
        record, form, language = self._record, self._application._form, self._record.language
        if record.intent is None:
            purpose = in_language(self._application.purpose, language)
            return _asking(("intent",), say("unclear", language, purpose))
        if record.intent.value == "cancel":
            return cancellation("USER_CANCELLED", language)
        status = say("status" if record.last_result else "no_status", language, record.last_result or "")
        if record.intent.value == "status":
            return Verdict(stage="answered", text=status)
        # After "thanks", a model may well repeat the whole request. That must not do the work again.
        if all(each.evidence.revision <= record.settled for each in (record.intent, *record.known.values())):
            return _nothing_new(status, language)
        questions = {
            name: (name in record.known and record.known[name].question)
            or in_language(form.questions[name], language)
            for name in form.names
            if name not in self._values and (name in form.required or name in record.known)
        }
        listed = "\n".join(f"- {question}" for question in questions.values())
        return _asking(tuple(questions), say("missing", language, listed)) if questions else None

    def check(self, earlier: tuple[Earlier, ...]) -> Verdict | CheckedRequest[Any, Any]:
        """Apply the rules and offer the choices. Give the request only if there is work to do for it."""
        application, language = self._application, self._record.language
        try:
            needs = self._parse(self._values)
        except ValidationError as error:
            text = say("invalid", language, DittoError.of(error).message)
            return verdict_of(Blocked(reason="INVALID_REQUEST", text=text))
        model = self._record.model or self._task.model
        request: CheckedRequest[Any, Any] = application._request(
            id=self._task.id,
            revision=self._record.revision,
            needs=needs,
            setup=application.setup.model_validate_json(to_json(self._setup)),
            choice=self._record.choice,
            language=language,
            now=workflow.now(),
            task=Task[None].model_validate(
                dict(self._task) | {"input": None, "resume": None, "model": model}
            ),
            earlier=earlier,
        )
        for rule in application.rules:
            if blocked := rule(request):
                return verdict_of(blocked)
        offered = application.choices(request) if application.choices and request.choice is None else None
        if offered:
            return Verdict(stage="awaiting_choice", text=say("choose", language), choices=tuple(offered))
        if offered is not None:
            return verdict_of(Blocked(reason="NO_CHOICE", text=say("no_choice", language)))
        # Work that neither completed nor had an effect left things as the revision before it had.
        last = next((each for each in reversed(earlier) if each.status == "completed" or each.effects), None)
        if last is not None and self._has_met(last, request):
            return _nothing_new(say("status", language, last.text), language)
        return request

    def _has_met(self, earlier: Earlier, request: CheckedRequest[Any, Any]) -> bool:
        if (earlier.status, earlier.choice) != ("completed", request.choice):
            return False
        try:
            before = self._parse(earlier.needs)
        except ValidationError:
            return False  # The application has changed since.
        # Parsed, so that saying a default aloud is no change. A default that neither gave may differ each time.
        given = earlier.needs.keys() | self._values.keys()
        names = [name for name in self._application._form.names if name in given]
        return all(getattr(before, name) == getattr(request.needs, name) for name in names)

    def _parse(self, values: dict[str, JsonValue]) -> Any:
        return self._application.needs.model_validate_json(to_json(values), by_name=True)


def verdict_of(result: Done | Blocked) -> Verdict:
    if isinstance(result, Blocked):
        return Verdict(stage="blocked", reason=result.reason, text=cut(result.text, _TEXT_LIMIT))
    return Verdict(stage="completed", text=cut(result.text, _TEXT_LIMIT), files=result.files)


def cancellation(reason: str, language: Language) -> Verdict:
    text = say("superseded" if reason == SUPERSEDED else "cancelled", language)
    return Verdict(stage="cancelled", reason=reason, text=text)


def list_effects(revisions: Sequence[Earlier], language: Language) -> str:
    """Name the calls of these revisions for the user. It is empty if they made none."""
    shown = [effect for each in revisions for effect in each.effects][:_EFFECTS_SHOWN]
    lines = [
        say(each.state, language, f"{each.tool} {json.dumps(each.arguments, ensure_ascii=False)}")
        for each in shown
    ]
    if more := sum(each.effect_count for each in revisions) - len(shown):
        lines.append(say("more", language, str(more)))
    return say("effects", language, "\n".join(lines)) if lines else ""


def failure(error: Exception, language: Language) -> Verdict:
    """End a revision whose work, or whose application's code, has failed. The conversation goes on."""
    fault = DittoError.of(error)
    text = cut(say("failed", language, fault.message), _TEXT_LIMIT)
    return Verdict(stage="failed", reason=fault.code, text=text)


def _asking(missing: tuple[str, ...], text: str) -> Verdict:
    return Verdict(stage="needs_clarification", reason="MISSING_INFORMATION", text=text, missing=missing)


def _nothing_new(status: str, language: Language) -> Verdict:
    return Verdict(stage="answered", reason="NOTHING_NEW", text=say("nothing_new", language, status))
