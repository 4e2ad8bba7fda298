import os
import subprocess
import sys

from tests.support import ROOT


def run(name, **env):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name],
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_readmes_program_refunds_once_however_often_it_runs(tmp_path):
    first, second = (run("refund.py", DITTO_HOME=str(tmp_path)) for _ in range(2))
    assert first.stdout.startswith("Refunding A-17 with key ")
    assert first.stdout.endswith("\nWe refunded $12.50.\n")
    assert second.stdout == "We refunded $12.50.\n"
    assert "scripted" in first.stderr


def test_triage(stack):
    assert run("triage.py", DITTO_HOME=str(stack.home)).stdout == "['paged about T-1', 'queued']\n"


def test_worker(stack, model):
    model.script = [{"urgency": "high"}]
    done = run("worker.py", DITTO_HOME=str(stack.home), TEMPORAL_ADDRESS=stack.temporal_address, **model.env)
    assert done.stdout == "['paged about T-3']\n"
