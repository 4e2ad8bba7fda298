"""Folds each format's stream of events into the body of its plain reply, so that each format has one reader."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ._json import load_or_keep
from ._thinking import Kind

Json = dict[str, Any]


class _Text(list[str]):
    """A string that is still arriving. Joining it only once keeps a long reply linear."""


def _append(holder: Json, key: str, piece: str) -> None:
    if not isinstance(holder.get(key), _Text):
        holder[key] = _Text([holder.get(key) or ""])
    holder[key].append(piece)


def _joined(value: Any) -> Any:
    if isinstance(value, _Text):
        return "".join(value)
    if isinstance(value, dict):
        return {key: _joined(item) for key, item in value.items()}
    return [_joined(item) for item in value] if isinstance(value, list) else value


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


class Fold:
    """The state of one stream."""

    def __init__(self, emit: Callable[[Kind, str], None]) -> None:
        self._emit = emit
        self._body: Json = {}
        self.begun = False
        """The model has written something."""
        self.complete = False
        """The reply is whole, though its usage may still follow."""
        self.thinking = False
        """The model has begun reasoning that it may not show."""

    def add(self, event: Json) -> None:
        raise NotImplementedError

    def body(self) -> Json:
        raise NotImplementedError


def split_content(content: Any) -> tuple[str, str]:
    """Give the text and the reasoning of a chat message's content, which may be a list of parts."""
    if not isinstance(content, list):
        return content or "", ""
    text = "".join(part["text"] for part in content if part.get("type") == "text")
    return text, "".join(split_content(part.get("thinking"))[0] for part in content)


class ChatFold(Fold):
    def __init__(self, emit: Callable[[Kind, str], None]) -> None:
        super().__init__(emit)
        self._choice: Json = {}
        self._message: Json = {}
        self._calls: list[Json] = []
        self._call_at: dict[Any, Json] = {}

    def add(self, event: Json) -> None:
        self._body |= {key: event[key] for key in ("model", "usage") if event.get(key)}
        if usage := (event.get("x_groq") or {}).get("usage"):
            self._body["usage"] = usage
        for choice in event.get("choices") or []:
            if choice.get("index"):
                continue
            self._take(_given(choice.get("delta", choice.get("message")) or {}))
            self._choice |= {key: choice[key] for key in ("finish_reason", "error") if choice.get(key)}
            self.complete = bool(self._choice)

    def _take(self, delta: Json) -> None:
        self.begun = self.begun or any(value for key, value in delta.items() if key != "role")
        text, thought = split_content(delta.get("content"))
        self._emit("reasoning", thought or delta.get("reasoning_content") or delta.get("reasoning") or "")
        self._emit("text", text)
        _append(self._message, "content", text)
        for key in ("reasoning_content", "reasoning", "refusal"):
            if key in delta:
                _append(self._message, key, delta[key])
        if "extra_content" in delta:
            self._message["extra_content"] = delta["extra_content"]
        for detail in delta.get("reasoning_details", []):
            self._take_detail(_given(detail))
        for call in delta.get("tool_calls", []):
            self._take_call(_given(call))

    def _take_detail(self, detail: Json) -> None:
        details = self._message.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        # What is encrypted or signed is whole.
        if not last or not same or "data" in detail or last.get("signature"):
            details.append(last := {})
        for key, value in detail.items():
            if key in ("text", "summary"):
                _append(last, key, value)
            else:
                last[key] = value

    def _take_call(self, delta: Json) -> None:
        index, function = delta.pop("index", None), delta.pop("function", {})
        call, call_id, name = self._call_at.get(index), delta.pop("id", None), function.get("name")
        # Some servers give every call the same index, or none. Others repeat the ID or the name in each piece.
        is_new = call is None or bool(name and call_id and call["id"] and call_id != call["id"])
        if call is not None and not is_new and name and _begins_anew(call, function.get("arguments")):
            if call_id and _joined(call["function"]["arguments"]) == function["arguments"]:
                return  # The finished call, once more.
            is_new = True
        if call is None or is_new:
            call = self._call_at[index] = {"id": call_id, "function": {"name": name, "arguments": ""}}
            self._calls.append(call)
        call.update(delta, id=call["id"] or call_id)
        call["function"]["name"] = call["function"]["name"] or name
        if isinstance(arguments := function.get("arguments"), str):
            _append(call["function"], "arguments", arguments)
        elif arguments is not None:
            call["function"]["arguments"] = arguments

    def body(self) -> Json:
        message = _joined(self._message | {"tool_calls": self._calls})
        return self._body | {"choices": [self._choice | {"message": message}]}


def _begins_anew(call: Json, arguments: Any) -> bool:
    """Whether an object begins where the call's arguments are already a whole one."""
    if not (isinstance(arguments, dict) or str(arguments).startswith("{")):
        return False
    so_far = _joined(call["function"]["arguments"])
    return isinstance(so_far, dict) or isinstance(load_or_keep(so_far), dict)


class MessagesFold(Fold):
    def __init__(self, emit: Callable[[Kind, str], None]) -> None:
        super().__init__(emit)
        self._blocks: defaultdict[int, Json] = defaultdict(dict)

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._body = event["message"]
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                self.begun, self.thinking = True, block["type"] == "thinking"
                self._show(block)
            case "content_block_delta":
                self._take(self._blocks[event["index"]], event["delta"])
            case "message_delta":
                usage = (self._body.get("usage") or {}) | _given(event.get("usage") or {})
                self._body |= _given(event["delta"]) | {"usage": usage}
                self.complete = bool(self._body.get("stop_reason"))
            case "message_stop":
                self.complete = True

    def _take(self, block: Json, delta: Json) -> None:
        self._show(delta)
        if "citation" in delta:
            block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        for key, piece in delta.items():
            if key != "type" and isinstance(piece, str):
                _append(block, key, piece)

    def _show(self, holder: Json) -> None:
        self._emit("reasoning", holder.get("thinking") or "")
        self._emit("text", holder.get("text") or "")

    def body(self) -> Json:
        blocks = _joined(list(self._blocks.values()))
        for block in blocks:
            if written := block.pop("partial_json", ""):
                block["input"] = load_or_keep(written)
        return self._body | {"content": blocks}


class ResponsesFold(Fold):
    """The last event holds the whole reply. Some servers leave out the items that they have already sent."""

    def __init__(self, emit: Callable[[Kind, str], None]) -> None:
        super().__init__(emit)
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        kind = str(event.get("type")).removeprefix("response.")
        self.begun = self.begun or kind.startswith(("output_", "reasoning", "function_call"))
        match kind:
            case "output_text.delta":
                self._emit("text", event["delta"])
            case "reasoning_text.delta" | "reasoning_summary_text.delta" | "reasoning.delta":
                self._emit("reasoning", event["delta"])
            case "output_item.added":
                self.thinking = event["item"]["type"] == "reasoning"
            case "output_item.done":
                self._items.append(event["item"])
            case "completed" | "incomplete" | "failed" | "done":
                self._body, self.complete = event["response"], True

    def body(self) -> Json:
        return self._body | {"output": self._body.get("output") or self._items}
