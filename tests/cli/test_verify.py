import json
import subprocess
import sys

from ditto_activities import export_files
from ditto_workflows.analysis import MODES
from tests.workflows.analysis.shop import make_shop, replies, request_for


async def test_verify_needs_no_server_and_its_exit_code_tells(serve, model, tmp_path):
    model.script = replies
    async with serve() as ditto:
        request = await request_for(ditto, make_shop(tmp_path))
        result = await ditto.run(MODES["query"].run, request, id="q", layout="inline")
        await export_files(result.files, ditto.artifacts, tmp_path / "out")

    def verify(*arguments):
        command = [sys.executable, "-m", "ditto_cli", "verify", *arguments]
        bare = {"DITTO_HOME": str(tmp_path / "home"), "PATH": ""}
        return subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, text=True, timeout=120)

    good = verify("out", "orders.csv", "shop.sqlite", "--json")
    told = json.loads(good.stdout)
    assert (good.returncode, told["status"], told["unchecked"]) == (0, "verified", [])

    (tmp_path / "out" / "result.csv").write_text("region\nWest\n")
    (tmp_path / "out" / "\x1b[2J").touch()
    bad = verify("out")
    assert bad.returncode == 1
    assert (
        "Altered      result.csv" in bad.stdout
        and "Not checked" in bad.stdout
        and "2 mismatches" in bad.stdout
    )
    assert "\x1b" not in bad.stdout

    none = verify(".")
    assert none.returncode == 2 and "has no report.json" in none.stderr
    assert not (tmp_path / "home").exists()
