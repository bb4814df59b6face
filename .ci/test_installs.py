"""Installs the last commit by each documented route, outside the checkout, and runs an agent to a denial.

Slow, so only `.ci/run` names this file.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.vendor import CUT_OFF

ROOT = Path(__file__).parents[1]
OURS = {"algenta-contract", "algenta-stub-server", "haystack-algenta", "pydantic-ai-algenta"}
ADAPTERS = {
    "haystack-algenta": ("haystack_driver", {"pydantic-ai-slim", "algenta-sdk"}),
    "pydantic-ai-algenta": ("pydantic_driver", {"haystack-ai", "pydantic-ai"}),
}
TO_A_DENIAL = """
from support.{} import Driver
from support.script import execute, log
print(Driver(base_url="{}", profile="execute").run(log(0.1), execute()).outcomes[0].gate)
"""


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, folder)
    run("uv", "build", "--quiet", "--all-packages", cwd=folder)
    return folder


@pytest.fixture
def python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    run(sys.executable, "-m", "venv", ".venv")
    return tmp_path / ".venv" / "bin" / "python"


def pip(python, *requirements):
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements)


def installed(python):
    code = "import importlib.metadata as m; [print(d.name, d.version) for d in m.distributions()]"
    return dict(line.replace("_", "-").split() for line in run(python, "-c", code).splitlines())


def denial(python, adapter, stub):
    code = TO_A_DENIAL.format(ADAPTERS[adapter][0], stub.url)
    return run(python, "-c", code, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}).strip()


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("route", ["wheels", "git", "path", "uv add"])
def test_one_adapter_alone(python, clone, algenta_stub, adapter, route):
    both, url = ("algenta-contract", adapter), f"git+{clone.as_uri()}#subdirectory="
    if route == "wheels":
        pip(python, *(next(clone.glob(f"dist/{name.replace('-', '_')}-*.whl")) for name in both))
    elif route == "uv add":
        run("uv", "init", "--quiet", "--bare", "--name", "user", "--python", python)
        run("uv", "add", "--quiet", "--exclude-newer", CUT_OFF, url + adapter)
    else:
        pip(python, *(url + name if route == "git" else clone / name for name in both))

    versions = installed(python)
    assert {name: versions[name] for name in OURS & versions.keys()} == dict(
        zip(both, ["0.2.0+repo", "0.2.0"], strict=True)
    )
    assert not ADAPTERS[adapter][1] & versions.keys()
    assert denial(python, adapter, algenta_stub) == "confidence"


@pytest.mark.parametrize("route", ["path", "git"])
def test_the_root_installs_all_four(python, clone, algenta_stub, route):
    pip(python, clone if route == "path" else f"git+{clone.as_uri()}")

    versions = installed(python)
    assert {versions[name].partition("+")[0] for name in OURS} == {"0.2.0"}
    assert [denial(python, adapter, algenta_stub) for adapter in ADAPTERS] == ["confidence"] * 2
