"""A real PostgreSQL and a real PgBouncer on loopback, and a proxy that can freeze in front of them."""

import contextlib
import os
import pwd
import select
import shutil
import socket
import socketserver
import sqlite3
import subprocess
import tempfile
import threading
import uuid
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest

from algenta_stub._port import reserved_port
from support.servers import serving, wait_for_port

PASSWORD = "tr0ub4dor-horse"

# With fewer sessions than clients, each taken in turn, no client keeps its session.
_POOLER = """
[databases]
* = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


@contextlib.contextmanager
def _folder():
    """The options that run a command in a new folder. Both servers refuse to run as root."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "text": True}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        yield options


def _write(options, name, text):
    Path(options["cwd"], name).write_text(text)
    Path(options["cwd"], name).chmod(0o644)


@contextlib.contextmanager
def postgres_server(*, fsync=False):
    """Gives the URL of its database."""
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or next(reversed(debians), None)):
        pytest.skip("PostgreSQL's initdb is not on PATH. Debian and conda-forge have it as postgresql.")
    with _folder() as options, reserved_port() as port:
        _write(options, "password", PASSWORD)
        login = ["--username=ledger", "--pwfile=password", "--auth=password"]
        command = [initdb, *login, "--no-sync", "--no-locale", "--encoding=UTF8", "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
        control = [Path(initdb).resolve().with_name("pg_ctl"), "--pgdata=data", "--log=log", "--silent"]
        settings = f"-c fsync={fsync} -h 127.0.0.1 -p {port} -k ''"
        subprocess.run([*control, "start", "-o", settings], check=True, **options)
        try:
            yield f"postgresql://ledger:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            subprocess.run([*control, "stop", "--mode=immediate"], check=True, **options)


@contextlib.contextmanager
def pgbouncer_for(url):
    """Gives the same URL through PgBouncer, in transaction mode."""
    if not (pgbouncer := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer is not on PATH. Debian has it as pgbouncer.")
    with _folder() as options, reserved_port() as port:
        _write(options, "users", f'"ledger" "{PASSWORD}"')
        _write(options, "pooler.ini", _POOLER.format(server=urlsplit(url).port, port=port))
        with subprocess.Popen([pgbouncer, "--quiet", "pooler.ini"], **options) as process:
            try:
                wait_for_port(port, process)
                yield at_port(url, port)
            finally:
                process.kill()


def at_port(url, port):
    return url.replace(f":{urlsplit(url).port}/", f":{port}/")


def in_new_schema(url):
    """The URL of an empty ledger in that database."""
    run_sql(url, f"CREATE SCHEMA {(schema := f's{uuid.uuid4().hex}')}")
    return f"{url}?schema={schema}"


@contextlib.contextmanager
def connected(url):
    """Another program's connection to a ledger's database. In PostgreSQL it is one transaction."""
    if url.startswith("sqlite"):
        with contextlib.closing(
            sqlite3.connect(url.removeprefix("sqlite:///"), timeout=60, isolation_level=None)
        ) as db:
            yield db
        return
    database, _, query = url.partition("?")
    [schema] = parse_qs(query).get("schema", ["public"])
    with psycopg.connect(database, prepare_threshold=None) as db:
        db.execute(f"SET LOCAL search_path = {schema}")
        yield db


def run_sql(url, statement):
    """Gives the rows, if there are any."""
    with connected(url) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else []


class Freezer:
    """Stops passing bytes on, and keeps the sockets open, as a server that has frozen does.

    Attributes:
        url: The database's URL through this proxy.
        thawed: Set it to pass on what was held.
    """

    def __init__(self):
        self.url, self.thawed = None, threading.Event()
        self._cue, self._frozen, self._connections = None, False, set()
        self._lost = set()

    def freeze(self):
        """Hold everything, also on new connections."""
        self._frozen = True

    def freeze_at_commit(self, *, arrives):
        """Freeze at the next order's COMMIT: after that `arrives` at the server, or else before."""
        self._cue = arrives

    def lose_connections(self):
        """Hold the open connections for good, as a firewall that has forgotten them does."""
        self._lost |= self._connections

    def relay(self, client, server):
        self._connections.add(client)
        other, has_order = {client: server, server: client}, False
        while data := (source := select.select(other, [], [])[0][0]).recv(65536):
            has_order |= self._cue is not None and b"INSERT INTO algenta_ledger_orders" in data
            if has_order and source is client and b"COMMIT" in data:
                arrives, self._cue, self._frozen, has_order = self._cue, None, True, False
                if arrives:
                    server.sendall(data)
                    continue
            if self._frozen or client in self._lost:
                self.thawed.wait()
            other[source].sendall(data)


@contextlib.contextmanager
def freezer_for(url):
    freezer = Freezer()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server,
                contextlib.suppress(ConnectionError),
            ):
                for end in (self.request, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                freezer.relay(self.request, server)

    with serving(Relay) as origin:
        freezer.url = at_port(url, urlsplit(origin).port)
        try:
            yield freezer
        finally:
            freezer.thawed.set()
