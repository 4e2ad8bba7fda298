"""The shell blocks that start and configure workers. The tests' servers take the place of the pages' hosts."""

import json
import re
import shlex
import shutil
from pathlib import Path

import psycopg
import pytest

from tests.activities.engine.operations import desk
from tests.docs.pages import block
from tests.servers import PostgresServer, S3Server, free_ports
from tests.support import ROOT, require

REFUND = "dittoctl agent 'Refund order A-17' --tool refund --layout inline --id ticket-7"


@pytest.fixture(scope="module")
def postgres():
    with PostgresServer() as server:
        yield server


async def test_a_worker_on_postgresql_and_s3(reader, stack, postgres, model):
    require(shutil.which("jq"), "jq")
    [port] = free_ports(1)
    swap = {
        "temporal.internal:7233": stack.temporal_address,
        "redis://redis.internal": stack.redis_url,
        "postgresql://ditto@db.internal/ditto": postgres.new_url(),
        "9464": str(port),
    }
    with S3Server() as s3:
        await reader.type(f"export {shlex.join(f'{name}={value}' for name, value in s3.env.items())}")
        await reader.enter("deployment", "--metrics", swap=swap)
        await reader.type(REFUND, "I refunded $12.50.")
        usage = json.loads(await reader.enter("deployment", "jq -s"))
        assert usage["task"] == "ticket-7" and usage["tokens"] > 0
        await reader.enter("deployment", "dittoctl prune", "A dry run\ndefault\nRemoved\nacme")


async def test_three_queues(reader, folder):
    await reader.enter("deployment", "--serve main")
    await reader.type(REFUND, "I refunded $12.50.")
    records = map(json.loads, (folder / "worker.log").read_text().splitlines())
    assert [each["queues"] for each in records if "queues" in each] == [
        {"main": "ditto"},
        {"model": "ditto-model"},
        {"sandbox": "ditto-sandbox"},
    ]


async def test_worker_versioning(reader):
    await reader.type("dittoctl worker --load app.py --deployment orders --build-id 1")
    await reader.enter("upgrades", "dittoctl worker")
    for build in (1, 2):  # Temporal learns of a build from its first poll.
        describe = f"temporal worker deployment describe-version --deployment-name orders --build-id {build}"
        await reader.type(f"until {describe}; do sleep 0.5; done")
    await reader.enter("upgrades", "set-current-version", "BuildID … 1")
    await reader.type("temporal worker deployment describe --name orders", "CurrentVersionBuildID … 2")


async def test_encryption_and_codecs(reader, folder):
    [port] = free_ports(1)
    (folder / "our_codec.py").write_text(Path(desk.__file__).read_text().replace("Mirror", "HouseCodec"))
    await reader.enter("deployment", "DITTO_ENCRYPTION_KEYS")
    await reader.enter("fleets", "DITTO_CODEC")
    await reader.type(REFUND.replace("--tool refund", "--tools shop.py"))
    assert "I refunded" not in await reader.type("temporal workflow show -w ditto/default/ticket-7")
    await reader.enter("fleets", "codec_server.py", "Uvicorn running", swap={"8081": str(port)})
    await reader.enter("fleets", "--codec-endpoint", "I refunded $12.50.", swap={"8081": str(port)})


async def test_postgresql_as_a_source(reader, postgres):
    url = postgres.new_url()
    with psycopg.connect(url) as database:
        database.execute("CREATE SCHEMA sales; CREATE TABLE sales.orders AS SELECT 4200 AS cents")
        database.execute(block("postgresql", "CREATE ROLE", "sql"))
        database.execute("ALTER ROLE reader SET search_path = sales")
    address = url.partition("@")[2]
    swap = {"db.example.com/shop": address}
    await reader.type("export PGPASSWORD=...")
    await reader.enter("postgresql", "DITTO_SOURCE_DATABASES", swap=swap | {"verify-full": "disable"})
    await reader.enter("postgresql", "PGPASSWORD", "North leads with $42.00.\nThe SQL, run again", swap=swap)
    await reader.enter("commands", "run query", "North leads\nNorth leads", swap={"localhost/shop": address})


async def test_the_passwords_are_those_that_compose_needs(reader, folder):
    (folder / "dev-server").mkdir()
    await reader.enter("deployment", "docker compose")
    written = re.findall(r"(?m)^(\w+)=[0-9a-f]{32}$", (folder / "dev-server/.env").read_text())
    assert set(written) == set(re.findall(r"\$\{(\w+):?\?", (ROOT / "dev-server/compose.yaml").read_text()))
