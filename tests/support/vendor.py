"""Starts the vendor's real MCP server, in front of a stub's REST face on loopback."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from support.servers import running

CUT_OFF = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["tool"]["uv"][
    "exclude-newer"
]


class Unavailable(Exception):
    """A release cannot be had on this machine."""


def newer_python():
    """What to give uv for Python 3.12 or later. uv does not see the versions that pyenv has not activated."""
    if sys.version_info >= (3, 12):
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    return str(min(pyenv.glob("versions/3.1[2-9].*/bin/python"), default=">=3.12"))


@contextlib.contextmanager
def vendor_server(version, rest_port):
    """The URL of `algenta-mcp` at this version."""
    if not shutil.which("uvx"):
        raise Unavailable("uvx is not on PATH.")
    python = sys.executable if version == "1.0.17" else newer_python()
    uvx = ["uvx", "--quiet", "--python", python, "--exclude-newer", CUT_OFF]
    uvx += ["--from", f"algenta-mcp=={version}"]
    fetched = subprocess.run(
        [*uvx, "python", "-c", "import sys; print(sys.prefix)"], capture_output=True, text=True
    )
    if fetched.returncode:
        raise Unavailable(f"algenta-mcp {version} could not be installed: {fetched.stderr.strip()[-300:]}")
    with tempfile.TemporaryDirectory() as home:
        environment = {
            "HOME": home,
            "ALGENTA_BASE_URL": f"http://127.0.0.1:{rest_port}",
            "ALGENTA_DISABLE_CLOUD": "1",
            "ALGENTA_MCP_HOST": "127.0.0.1",
        }
        command = [Path(fetched.stdout.strip(), "bin", "algenta-mcp"), "--mode", "http"]
        with running(command, env=environment, cwd=home) as port:
            yield f"http://127.0.0.1:{port}/mcp"
