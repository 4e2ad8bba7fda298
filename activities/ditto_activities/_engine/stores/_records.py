"""How Memory's keys, values and cursors are written down, and compared, in the same way on any database."""

import base64
import hashlib
import json
import unicodedata
from collections.abc import Mapping

from pydantic import JsonValue

from ditto_runtime import DittoError, MemoryRecord

from ._database import Row

COLUMNS = "id, key, content, metadata"

# A PostgreSQL index entry holds 2,704 bytes, and a key can have 4,096.
SLOT_BYTES = 2048


def key_slot(key: str) -> bytes:
    """Return a key's unique place in the index: code point order, as far as the first 2,048 bytes."""
    raw = key.encode(errors="surrogatepass")
    return raw if len(raw) <= SLOT_BYTES else raw[:SLOT_BYTES] + hashlib.sha256(raw).hexdigest().encode()


def keyless_slot(record_id: str) -> bytes:
    """No key holds a NUL, so these sort before every key and match no prefix."""
    return b"\0" + record_id.encode()


def prefix_clause(prefix: str) -> tuple[str, list[object]]:
    """Return a condition that selects keys with the prefix by a range of the index, and its parameters."""
    try:
        raw = prefix.encode()
    except UnicodeEncodeError:
        return "1 = 0", []
    if b"\0" in raw:
        return "1 = 0", []
    head = raw[:SLOT_BYTES]
    clause, params = "slot >= ? AND slot < ?", list[object]((head or b"\1", head + b"\xff"))
    if len(raw) > SLOT_BYTES:
        return f"{clause} AND substr(key, 1, {len(prefix)}) = ?", [*params, prefix]
    return clause, params


def to_json(value: object, *, sort_keys: bool = False) -> str:
    """Write JSON that any text column holds: NUL and lone surrogates are escaped."""
    try:
        text = json.dumps(
            value, separators=(",", ":"), ensure_ascii=False, allow_nan=False, sort_keys=sort_keys
        )
    except ValueError:
        raise DittoError(
            "INVALID_INPUT", "Memory holds JSON, which has no NaN or infinity. Use null or a string."
        ) from None
    return text.encode(errors="backslashreplace").decode()


def to_record(row: Row) -> MemoryRecord:
    """Read a row that starts with `COLUMNS`. It was validated when it was written."""
    return MemoryRecord.model_construct(
        id=row[0], key=row[1], content=json.loads(row[2]), metadata=json.loads(row[3])
    )


def same(left: object, right: object) -> bool:
    """Compare as JSON text does, where `true`, `1` and `1.0` all differ. The order of fields is ignored."""
    return to_json(left, sort_keys=True) == to_json(right, sort_keys=True)


def holds(metadata: Mapping[str, object], wanted: Mapping[str, object]) -> bool:
    return all(name in metadata and same(metadata[name], value) for name, value in wanted.items())


def fold(text: str) -> str:
    """Drop differences of case, and of how accents are composed."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def mentions(value: JsonValue, folded: str) -> bool:
    """Look in each string, field name and number as a reader sees it, without JSON's quotes and escapes."""
    if isinstance(value, dict):
        return any(folded in fold(name) or mentions(item, folded) for name, item in value.items())
    if isinstance(value, list):
        return any(mentions(item, folded) for item in value)
    return folded in (fold(value) if isinstance(value, str) else json.dumps(value))


def to_cursor(order: str, position: int | bytes) -> str:
    raw = position.to_bytes(7) if isinstance(position, int) else position
    return base64.urlsafe_b64encode(f"{order}:".encode() + raw).decode()


def from_cursor(order: str, cursor: str) -> int | bytes:
    try:
        label, _, raw = base64.b64decode(cursor, altchars="-_", validate=True).partition(b":")
    except ValueError:
        label = raw = b""
    if label == order.encode():
        if order.endswith("key") and raw:
            return raw
        if len(raw) == 7:
            return int.from_bytes(raw)
    raise DittoError("INVALID_INPUT", "The cursor must be the next_cursor of a query with the same order_by.")
