"""The servers and the contestants' processes."""

import json
import os
import select
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

INLINE, LOCAL, STAGED = "Ditto `inline`", "Ditto `inline`, local tool", "Ditto `staged`"
UNBUNDLED, EMPTY = "Ditto `inline`, `bundled=False`", "Empty workflows"
BARE, OPENAI, PYDANTIC = "Bare Temporal", "OpenAI Agents", "Pydantic AI"
BY_REFERENCE = f"{BARE}, transcript in a file"
TEMPORAL_PEERS = {
    BARE: "peers.bare",
    PYDANTIC: "peers.pydantic_ai_temporal",
    OPENAI: "peers.openai_agents_temporal",
}
# Each contestant's module and BENCH_VARIANT.
OURS = {INLINE: ("product", "inline"), LOCAL: ("product", "inline local"), STAGED: ("product", "staged")}
TUNED = {f"{peer}, tuned": ("tuned", module) for peer, module in TEMPORAL_PEERS.items()} | {
    # Pydantic AI has no setting for local activities.
    f"{peer}, tuned, all local": ("tuned", f"{TEMPORAL_PEERS[peer]} local")
    for peer in (BARE, OPENAI)
}
SERVERLESS = {"LangGraph": ("peers.langgraph_sqlite", ""), "DBOS": ("peers.dbos_sqlite", "wal")}
PEERS = {peer: (module, "") for peer, module in TEMPORAL_PEERS.items()} | TUNED | SERVERLESS
PROTECTED = {
    f"{peer}, `{kind}`": ("protected", f"{module} {kind}")
    for peer, module in TEMPORAL_PEERS.items()
    for kind in ("once", "reconcilable")
}
_THEIRS = PEERS | {BY_REFERENCE: ("peers.bare", "ref")}
_CONTESTANTS = OURS | {UNBUNDLED: ("product", "inline unbundled"), EMPTY: ("empty", "")} | PROTECTED | _THEIRS
_NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
}
_DROPPED = ("DITTO_", "TEMPORAL_", "OPENAI_", "ANTHROPIC_", "PYTHONDONTWRITEBYTECODE")
_PATIENCE_SECONDS = 600


class Contestant:
    def __init__(self, name, process):
        self.name, self.process = name, process

    def tell(self, *order):
        print(json.dumps(order), file=self.process.stdin, flush=True)

    def reply(self):
        ready = select.select([self.process.stdout], [], [], _PATIENCE_SECONDS)[0]
        if not ready or not (line := self.process.stdout.readline()):
            self.kill()  # A late reply would pass for the next one.
            raise RuntimeError(f"{self.name} gave no reply.")
        return json.loads(line)

    def ask(self, *order):
        self.tell(*order)
        return self.reply()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Arena(ExitStack):
    """One Temporal server, one Redis and one mock model for everyone. Leaving it ends every process."""

    def __init__(self, stack, home, peers, ours, theirs):
        super().__init__()
        self.home, self.ours, self.theirs, self.running = home, ours, theirs, {}
        self.stack = stack
        self._server = psutil.Process(stack.pids["temporal"])
        self.clean = {name: value for name, value in os.environ.items() if not name.startswith(_DROPPED)}
        self.mock = self._serve_mock(peers)
        wide = {"model": "scripted", "base_url": f"{self.mock}/v1", "context_window": 10_000_000}
        self.shared = _NO_TELEMETRY | {
            "PYTHONPATH": str(peers),
            "BENCH_MOCK": self.mock,
            "BENCH_TEMPORAL": stack.temporal_address,
            "DITTO_REDIS_URL": stack.redis_url,
            "DITTO_MODEL": "openai:scripted",
            "DITTO_MODELS": json.dumps({"wide": wide}),
            "OPENAI_BASE_URL": f"{self.mock}/v1",
        }

    def __getitem__(self, name):
        """Give the contestant's standing process, which has run one task."""
        if name not in self.running:
            staged = self[STAGED] if name == EMPTY else None
            variant = staged and json.dumps(staged.ask("shape", staged.ask("task")))
            state = str(self.home) if name == INLINE else self.new_state()  # dittoctl reads its stores.
            self.running[name] = self.start(name, state, variant=variant)
            self.running[name].ask("task")
        return self.running[name]

    def server_cpu(self):
        """Give the seconds of CPU that Temporal's server has used."""
        return sum(self._server.cpu_times()[:2])

    def new_state(self):
        return tempfile.mkdtemp(dir=self.home)

    def start(self, name, state, *, variant=None, crash=""):
        self.wait_for("", lambda _: True)
        module, usual = _CONTESTANTS[name]
        own = {"BENCH_VARIANT": variant or usual, "BENCH_CRASH": crash, "BENCH_STATE": state}
        env = self.clean | self.shared | own | {"DITTO_HOME": state, "DITTO_CONTEXT_PREFIX": f"{state}:"}
        python = self.theirs if name in _THEIRS else self.ours
        script = Path(__file__).with_name("contestant.py")
        contestant = Contestant(name, self._spawn([python, script, module], env))
        contestant.reply()
        return contestant

    def wait_for(self, task, condition):
        """Give the times at which the mock saw each of a task's effects, once they meet the condition."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(OSError), opener.open(f"{self.mock}/stats/{task or 'none'}", timeout=5) as reply:
                if condition(effects := json.load(reply)["effects"]):
                    return effects
            time.sleep(0.05)
        raise RuntimeError(f"The mock model never saw what task {task!r} should have done.")

    def _serve_mock(self, peers):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.mock_process = self._spawn([self.theirs, peers / "mock_server.py", str(port)], self.clean)
        return f"http://127.0.0.1:{port}"

    def _spawn(self, argv, env):
        pipe = subprocess.PIPE
        process = subprocess.Popen(argv, env=env, cwd=self.home, stdin=pipe, stdout=pipe, text=True)
        self.callback(process.wait)
        self.callback(process.kill)
        return process
