"""Makes an ask short enough for history, and safe to show on one line."""

import json

from pydantic import JsonValue

ARGUMENT_BYTES = 8000
_STRING_CHARACTERS = 500
_KEY_CHARACTERS = 100
_LEAST_BYTES = 80
"""Room for the start of a value and a note of what is left out."""
_NOTE_BYTES = 50


def escaped(text: str) -> str:
    """Spell out line breaks and all else that is not printable, as JSON does. JSON text stays JSON."""
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def clipped_text(text: str, characters: int) -> str:
    if len(text) <= characters:
        return text
    return f"{text[:characters]}… [{len(text) - characters:,} more characters]"


def start_of(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[:characters] + "…"


def compact_json(value: JsonValue) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def size(value: JsonValue) -> int:
    return len(compact_json(value).encode(errors="surrogatepass"))


def clipped(value: JsonValue, room: int = ARGUMENT_BYTES) -> JsonValue:
    """Cut long strings, and share `room` bytes so that no value pushes out another. Each cut leaves a note."""
    if isinstance(value, dict | list):
        return _clipped_items(value, room)
    if not isinstance(value, str):
        return value if size(value) <= room else clipped(str(value), room)
    characters = _STRING_CHARACTERS
    while characters and size(clipped_text(value, characters)) > room:
        characters = characters * 3 // 4
    return min(value, clipped_text(value, characters), key=size)


def _clipped_items(value: dict[str, JsonValue] | list[JsonValue], room: int) -> JsonValue:
    keyed = isinstance(value, dict)
    items = list(value.values() if isinstance(value, dict) else value)
    keys = [_key(key, index) for index, key in enumerate(value)] if isinstance(value, dict) else []
    sizes = [size(item) for item in items]
    labels = [size(key) + 2 for key in keys] or [1] * len(items)
    least = [label + min(each, _LEAST_BYTES) for label, each in zip(labels, sizes, strict=True)]
    count, room = len(items), room - 1
    if (needed := sum(least)) > room:
        room -= _NOTE_BYTES
        while count and needed > room:
            count -= 1
            needed -= least[count]
    room -= sum(labels[:count])
    # The smallest go first, and leave what they do not need to the others.
    for done, index in enumerate(sorted(range(count), key=sizes.__getitem__)):
        items[index] = clipped(items[index], room // (count - done))
        room -= size(items[index])
    if left_out := len(items) - count:
        keys[count:] = [f"… [{left_out:,} more keys]"]
        items[count:] = ["…" if keyed else f"… [{left_out:,} more items]"]
    return dict(zip(keys, items, strict=True)) if keyed else items


def _key(key: str, index: int) -> str:
    """Number a key that is cut, since two may start alike."""
    return key if len(key) <= _KEY_CHARACTERS else f"{clipped_text(key, _KEY_CHARACTERS)} #{index + 1}"
