"""Splits the supervisor's output into its own lines, the command's output and the collected archives."""

import re
from typing import IO, Literal, cast

from ._protocols import STDERR
from ._result import Limit

_LINE_BYTES = 4096


class Transcript:
    """Takes output in pieces of any size, and holds a bounded amount of it."""

    def __init__(self, mark: str, archives: IO[bytes], output_bytes: int, archive_bytes: int) -> None:
        self.phase: Literal["opening", "ready", "started", "finished", "refused"] = "opening"
        self.refusal = ""
        self.status: int | None = None
        self.limit: Limit | None = None
        self.archives_full = False
        self._stdout, self._stderr = bytearray(), bytearray()
        self._ending = re.compile(re.escape(mark.encode()) + rb" (\d{1,3}) (none|memory|processes|disk)\n")
        self._ending_bytes = len(mark) + len(" 255 processes\n")
        self._archives, self._archive_room = archives, archive_bytes
        self._output_bytes = output_bytes

    def feed(self, stream: int, data: bytes) -> None:
        if self.output_full or self.archives_full or self.phase == "refused":
            return
        if stream == STDERR:
            self._stderr += data
        elif self.phase == "finished":
            self._keep_archive(data)
        else:
            searched = len(self._stdout) if self.phase == "started" else 0
            self._stdout += data
            self._read_handshake()
            if self.phase == "started":
                self._find_ending(max(0, searched - self._ending_bytes))

    @property
    def output_full(self) -> bool:
        # Until the end, the last bytes may be the supervisor's rather than the command's.
        undecided = {"finished": 0, "started": self._ending_bytes}.get(self.phase, _LINE_BYTES)
        return len(self._stdout) + len(self._stderr) > self._output_bytes + undecided

    def streams(self) -> tuple[bytes, bytes]:
        """Return standard output and error within the limit. A flood of one leaves the other its half."""
        stderr = self._stderr[: max(self._output_bytes // 2, self._output_bytes - len(self._stdout))]
        return bytes(self._stdout[: self._output_bytes - len(stderr)]), bytes(stderr)

    def _read_handshake(self) -> None:
        while self.phase in ("opening", "ready") and b"\n" in self._stdout:
            line, _, self._stdout = self._stdout.partition(b"\n")
            if self.phase == "opening" and line == b"ready":
                self.phase = "ready"
            elif self.phase == "ready" and line == b"started":
                self.phase = "started"
            else:
                self.refusal, self.phase = line[:_LINE_BYTES].decode(errors="replace"), "refused"

    def _find_ending(self, start: int) -> None:
        if ending := self._ending.search(self._stdout, start):
            self.status = int(ending[1])
            self.limit = None if ending[2] == b"none" else cast(Limit, ending[2].decode())
            rest, self._stdout = self._stdout[ending.end() :], self._stdout[: ending.start()]
            self.phase = "finished"
            self._keep_archive(bytes(rest))

    def _keep_archive(self, data: bytes) -> None:
        self._archive_room -= len(data)
        self.archives_full = self._archive_room < 0
        if not self.archives_full:
            self._archives.write(data)
