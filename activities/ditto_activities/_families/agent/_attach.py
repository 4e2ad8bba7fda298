"""Stores a user's file in the form in which a model can be sent it."""

import asyncio
import io
import os
import re
from pathlib import Path

from ditto_activities._engine._charset import MORE_ENCODINGS, guess_encoding
from ditto_runtime import Artifact, Artifacts, DittoError
from ditto_runtime._internal import compact_json
from ditto_workflows.agent._internal import MAX_ATTACHMENT_BYTES

# By content, since a provider refuses a JPEG that is labelled as a PNG.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


async def attach(artifacts: Artifacts, file: str | os.PathLike[str] | bytes, *, name: str = "") -> Artifact:
    """Store a PNG, JPEG, GIF, WebP, PDF or text file of up to 50 MiB, given its path or its bytes.

    Text is stored as UTF-8 with LF, under a line with its `name`, which is the path's last part by default.
    """
    if not isinstance(file, bytes):
        name = name or Path(file).name
        file = await asyncio.to_thread(_read, Path(file))
    return await artifacts.put(*await asyncio.to_thread(_for_model, file, name or "attachment"))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as opened:
            return opened.read(MAX_ATTACHMENT_BYTES + 1)
    except OSError as error:
        code = "SOURCE_MISSING" if isinstance(error, FileNotFoundError) else "SOURCE_UNREADABLE"
        raise DittoError(code, f"{path} cannot be attached: {error.strerror}.") from None


def _for_model(data: bytes, name: str) -> tuple[bytes, str]:
    if not data:
        raise DittoError("SOURCE_EMPTY", f"{name} cannot be attached: it is empty.")
    _check_size(data, name)
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return data, media_type
    encoding = guess_encoding(io.BytesIO(data), MORE_ENCODINGS)
    text = encoding and io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read()
    if text is None or "\0" in text:
        raise DittoError(
            "SOURCE_UNREADABLE",
            f"{name} cannot be attached: it is not a PNG, JPEG, GIF, WebP or PDF file, or text without NUL "
            "bytes. Convert it to one.",
        )
    data = f"[Attached file {compact_json(name)}]\n{text}".encode(errors="replace")
    _check_size(data, name)
    return data, "text/plain"


def _check_size(data: bytes, name: str) -> None:
    if len(data) > MAX_ATTACHMENT_BYTES:
        limit = MAX_ATTACHMENT_BYTES // 2**20
        raise DittoError("SOURCE_TOO_LARGE", f"{name} cannot be attached: the limit is {limit} MiB.")
