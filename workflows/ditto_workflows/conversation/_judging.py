"""What follows from an analysis. Fixed rules decide it, and the model has no say."""

from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_core import to_json
from temporalio import workflow

from ditto_runtime import DittoError, Graph, Loop, Task

from ._protocol import Record, Verdict
from ._shapes import Blocked, CheckedRequest, Done, Language, in_language
from ._wording import say

if TYPE_CHECKING:
    from ._application import Application

_TEXT_LIMIT = 8000


class Judge:
    """Decides one revision."""

    def __init__(
        self, application: "Application[Any, Any]", task: Task[Any], setup: Any, record: Record
    ) -> None:
        self._application, self._task, self._setup, self._record = application, task, setup, record
        self._values = {name: each.value for name, each in record.known.items() if each.value is not None}

    def triage(self) -> Verdict | None:
        """End a revision that is not a complete request."""
        record, form, language = self._record, self._application._form, self._record.language
        if record.intent is None:
            purpose = in_language(self._application.purpose, language)
            return _asking(("intent",), say("unclear", language, purpose))
        if record.intent.value == "cancel":
            return Verdict(stage="cancelled", reason="USER_CANCELLED", text=say("cancelled", language))
        status = say("status" if record.last_result else "no_status", language, record.last_result or "")
        if record.intent.value == "status":
            return Verdict(stage="answered", text=status)
        # After "thanks", a model may well repeat the whole request. That must not do the work again.
        if all(each.evidence.revision <= record.settled for each in (record.intent, *record.known.values())):
            return Verdict(stage="answered", reason="NOTHING_NEW", text=say("nothing_new", language, status))
        questions = {
            name: (name in record.known and record.known[name].question)
            or in_language(form.questions[name], language)
            for name in form.names
            if name not in self._values and (name in form.required or name in record.known)
        }
        listed = "\n".join(f"- {question}" for question in questions.values())
        return _asking(tuple(questions), say("missing", language, listed)) if questions else None

    async def work(self, loop: Loop) -> Verdict:
        """Apply the rules, offer the choices, and only then do the work. After a choice the rules apply again."""
        application, language = self._application, self._record.language
        try:
            needs = application.needs.model_validate_json(to_json(self._values), by_name=True)
        except ValidationError as error:
            text = say("invalid", language, DittoError.of(error).message)
            return _blocked(Blocked(reason="INVALID_REQUEST", text=text))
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
        )
        for rule in application.rules:
            if blocked := rule(request):
                return _blocked(blocked)
        offered = application.choices(request) if application.choices and request.choice is None else None
        if offered:
            return Verdict(stage="awaiting_choice", text=say("choose", language), choices=tuple(offered))
        if offered is not None:
            return _blocked(Blocked(reason="NO_CHOICE", text=say("no_choice", language)))
        work = application.work
        if isinstance(work, Graph):
            done: Done | Blocked = await loop.run(work, request, key="work")
        else:
            done = await work(loop.scoped("work"), request)
        if isinstance(done, Blocked):
            return _blocked(done)
        return Verdict(stage="completed", text=_cut(done.text), files=done.files)


def failure(error: Exception, language: Language) -> Verdict:
    """End a revision whose work, or whose application's code, has failed. The conversation goes on."""
    fault = DittoError.of(error)
    return Verdict(stage="failed", reason=fault.code, text=_cut(say("failed", language, fault.message)))


def _asking(missing: tuple[str, ...], text: str) -> Verdict:
    return Verdict(stage="needs_clarification", reason="MISSING_INFORMATION", text=text, missing=missing)


def _blocked(blocked: Blocked) -> Verdict:
    return Verdict(stage="blocked", reason=blocked.reason, text=_cut(blocked.text))


def _cut(text: str) -> str:
    return text if len(text) <= _TEXT_LIMIT else text[: _TEXT_LIMIT - 1] + "…"
