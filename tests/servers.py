"""Real PostgreSQL, PgBouncer, Redis and S3 servers for tests, on loopback.

`with PostgresServer() as server:` starts one in a new folder and removes it afterwards. `stop`, `start` and
`restart` keep the data and the port.
"""

import json
import os
import pwd
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import redis

from tests.support import require

HOST = "127.0.0.1"


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class _Server:
    stop_signal = signal.SIGKILL

    def __init__(self):
        # Not pytest's folder: another user must be able to enter it, and socket paths must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="ditto-", dir="/tmp"))
        self._process = None
        self._process_options = {"cwd": self.folder}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        """Return once the server takes requests. Does nothing if it is running."""
        if self._process is not None:
            return
        log = self.folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                self._command(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **self._process_options,
            )
        deadline = time.monotonic() + 120
        while not self._ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.05)

    def stop(self):
        process, self._process = self._process, None
        if process is not None:
            process.send_signal(self.stop_signal)
            process.wait(60)

    def restart(self):
        self.stop()
        self.start()

    @contextmanager
    def frozen(self):
        """Keep its connections open, and answer on none, as behind a broken network."""
        first = psutil.Process(self._process.pid)
        first.suspend()
        processes = first.children(recursive=True)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        try:
            yield
        finally:
            for process in [first, *processes]:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def _drop_root(self):
        if os.geteuid() == 0:  # PostgreSQL and PgBouncer refuse to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self._process_options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


class PostgresServer(_Server):
    """`url` names a database that exists; `new_url()` makes an empty one. Logins need the password."""

    stop_signal = signal.SIGINT  # A fast shutdown, which ends open sessions.

    def __init__(self):
        self._bin = _postgres_programs()
        require(self._bin, "PostgreSQL (initdb and postgres)")
        super().__init__()
        [self.port] = free_ports(1)
        self.password = secrets.token_hex(8)
        self.url = self._url("postgres")
        self.env = {"DITTO_DATABASE_URL": self.url}
        self._drop_root()

    def standby(self):
        """Make a server, not yet started, that replicates this one until its `promote`."""
        copy = PostgresServer()
        copy.password = self.password
        copy.url = copy._url("postgres")
        backup = [self._bin / "pg_basebackup", "-d", self.url, "-D", "data", "-R", "-c", "fast", "--no-sync"]
        subprocess.run(backup, check=True, **copy._process_options)
        return copy

    def promote(self):
        with self._connect() as connection:
            connection.execute("SELECT pg_promote()")

    def demote(self):
        """Refuse writes from now on, on open connections too."""
        with self._connect() as connection:
            connection.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            connection.execute("SELECT pg_reload_conf()")
            while connection.execute("SHOW transaction_read_only").fetchone() != ("on",):
                time.sleep(0.01)
        self._connect().close()  # The server accepts it only once it has signalled every other connection.

    def new_url(self):
        name = f"test_{secrets.token_hex(6)}"
        with self._connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def copy(self, source_url, empty_url):
        dump = subprocess.run(
            [self._bin / "pg_dump", "-Fc", source_url], check=True, capture_output=True
        ).stdout
        subprocess.run([self._bin / "pg_restore", "-d", empty_url], input=dump, check=True)

    def dump(self, url):
        """Give plain SQL that names no role."""
        command = [self._bin / "pg_dump", "--no-owner", "--no-privileges", url]
        sql = subprocess.run(command, check=True, capture_output=True).stdout
        return re.sub(rb"(?m)^\\(un)?restrict \w+\n", b"", sql)  # An older psql refuses these lines.

    def restore(self, file):
        """Load a `dump` as an ordinary user, into a new database that it owns. Give that user's URL."""
        name = f"test_{secrets.token_hex(6)}"
        with self._connect() as connection:
            connection.execute(f"CREATE USER {name} PASSWORD '{self.password}'")
            connection.execute(f"CREATE DATABASE {name} OWNER {name}")
        url = self._url(name, user=name)
        command = [self._bin / "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file", file, url]
        subprocess.run(command, check=True)
        return url

    def _url(self, name, user="ditto"):
        return f"postgresql://{user}:{self.password}@{HOST}:{self.port}/{name}"

    def _connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True, connect_timeout=10)

    def _command(self):
        data = self.folder / "data"
        if not data.exists():
            (self.folder / "password").write_text(self.password)
            (self.folder / "password").chmod(0o644)
            options = "-U ditto -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
            initdb = [self._bin / "initdb", "-D", data, *options.split()]
            made = subprocess.run(initdb, capture_output=True, text=True, **self._process_options)
            assert made.returncode == 0, made.stderr
        # Tests end processes, never the machine, so nothing needs to reach the disk.
        settings = [f"listen_addresses={HOST}", f"port={self.port}", "unix_socket_directories=", "fsync=off"]
        return [self._bin / "postgres", "-D", data, *(f"--{setting}" for setting in settings)]

    def _ready(self):
        import psycopg

        try:
            self._connect().close()
        except psycopg.OperationalError:
            return False
        return True


def _postgres_programs():
    """Debian keeps the server's programs off PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in found), key=lambda path: float(path.parent.name), default=None)


class PgBouncer(_Server):
    """Pools by transaction, over two connections to `postgres`. `through` turns that server's URL into ours."""

    def __init__(self, postgres, mode="transaction"):
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        require(self._program, "PgBouncer")
        super().__init__()
        self._postgres, self._mode = postgres, mode
        [self.port] = free_ports(1)
        self._drop_root()

    def through(self, url):
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")

    def _command(self):
        settings = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": self._mode,
            "default_pool_size": 2,
            "server_login_retry": 0.1,
        }
        lines = ["[databases]", f"* = host={HOST} port={self._postgres.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        for name, text in (("ini", "\n".join(lines)), ("users", f'"ditto" "{self._postgres.password}"')):
            (self.folder / name).write_text(text + "\n")
            (self.folder / name).chmod(0o644)
        return [self._program, "ini"]

    def _ready(self):
        return _listens(self.port)


class RedisServer(_Server):
    """`options` are those of `redis-server`. `command` sends one as the default user."""

    def __init__(self, *options):
        self._program = shutil.which("redis-server")
        require(self._program, "redis-server")
        super().__init__()
        self.port, self.bus_port = free_ports(2)
        self.url = f"redis://{HOST}:{self.port}"
        self._options = ["--cluster-port", str(self.bus_port), *options]
        self._process_options["env"] = {"LC_ALL": "C"}

    def command(self, *words):
        with redis.Redis.from_url(self.url, decode_responses=True) as client:
            return client.execute_command(*words)

    def _command(self):
        return [self._program, "--bind", HOST, "--port", str(self.port), "--save", "", *self._options]

    def _ready(self):
        return _listens(self.port)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class S3Server(_Server):
    """SeaweedFS. `url` names a prefix in its bucket and `new_url()` an empty one. Clients need `env`."""

    bucket = "ditto"

    def __init__(self):
        self._weed = shutil.which("weed")
        require(self._weed, "SeaweedFS (weed)")
        super().__init__()
        names = [
            f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
        ]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"http://{HOST}:{self._ports['s3.port']}"
        self.url = self.new_url()
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "ditto",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
            "DITTO_ARTIFACTS_URL": self.url,
        }
        self._process_options["env"] = {"HOME": str(self.folder)}
        self._grown = self._probe_written = False
        self._http = httpx.Client(trust_env=False, headers={"Connection": "close"})

    def new_url(self):
        return f"s3://{self.bucket}/{secrets.token_hex(6)}"

    def stop(self):
        if self._process is None:
            return
        super().stop()
        for part in ("s3", "master", "volume", "filer"):
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._ports[f'{part}.port']}.sock").unlink(missing_ok=True)

    def client(self, url):
        """Return an obstore client for a URL's prefix, to look behind the product's back."""
        from obstore.store import S3Store

        return S3Store.from_url(
            url,
            endpoint=self.endpoint,
            access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True, "timeout": "10s"},
            retry_config={"max_retries": 0},
        )

    def _command(self):
        keys = {"accessKey": self.env["AWS_ACCESS_KEY_ID"], "secretKey": self.env["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "ditto", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = {
            **self._ports,
            "dir": self.folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 64,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        return [self._weed, "server", *(f"-{name}={value}" for name, value in flags.items())]

    def _ready(self):
        """The gateway answers before the volumes have registered, so move real bytes.

        After a restart this waits only for reads: SeaweedFS can hold writes back for 15 s more.
        """
        from obstore.exceptions import BaseError

        client = self.client(f"s3://{self.bucket}")
        try:
            if self._probe_written:
                client.get("probe").bytes()
            else:
                # To the filer, a bucket is a folder.
                url = f"http://{HOST}:{self._ports['filer.port']}/buckets/{self.bucket}/"
                self._http.post(url)
                # Writes can stall for 15 s once volumes exist. Make them now, so that the probe waits it out.
                grow = f"http://{HOST}:{self._ports['master.port']}/vol/grow?collection={self.bucket}&count=7"
                if not self._grown and self._http.get(grow).is_error:
                    return False
                self._grown = True
                client.put("probe", b"ready")
        except (httpx.TransportError, BaseError, OSError):
            return False
        self._probe_written = True
        return True
