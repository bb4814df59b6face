"""A real PostgreSQL on loopback, in a temporary folder."""

import contextlib
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from algenta_stub._port import reserved_port

PASSWORD = "tr0ub4dor-horse"


@contextlib.contextmanager
def postgres_server():
    """Gives a URL to which a database's name can be added."""
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := shutil.which("initdb") or next(reversed(debians), None)):
        pytest.skip("PostgreSQL's initdb is not on PATH. Debian and conda-forge have it as postgresql.")
    with tempfile.TemporaryDirectory() as folder, reserved_port() as port:
        options = {"cwd": folder, "text": True}
        if os.geteuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        login = ["--username=ledger", "--pwfile=password", "--auth=password"]
        command = [initdb, *login, "--no-sync", "--no-locale", "--encoding=UTF8", "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
        control = [Path(initdb).resolve().with_name("pg_ctl"), "--pgdata=data", "--log=log", "--silent"]
        subprocess.run([*control, "start", "-o", f"-F -h 127.0.0.1 -p {port} -k ''"], check=True, **options)
        try:
            yield f"postgresql://ledger:{PASSWORD}@127.0.0.1:{port}/"
        finally:
            subprocess.run([*control, "stop", "--mode=immediate"], check=True, **options)
