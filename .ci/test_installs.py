"""Installs the last commit by each documented route, deletes the checkout, and runs an agent to a denial.

Slow, so only `.ci/run` names this file. The routes to one distribution share an environment that holds
what its wheels require and nothing else, so each route installs and imports only our own packages anew.
"""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.script import HOOK
from support.vendor import CUT_OFF

ROOT = Path(__file__).parents[1]
ALL, CONTRACT = "algenta-adapters", "algenta-contract"
# Each adapter's driver, and what installing it alone must not bring.
ADAPTERS = {
    "haystack-algenta": ("haystack_driver", {"pydantic-ai-slim", "algenta-sdk"}),
    "pydantic-ai-algenta": ("pydantic_driver", {"haystack-ai", "pydantic-ai"}),
}
SITES = ["haystack", "pydantic-ai"]
ROUTES = [
    *((adapter, route) for adapter in ADAPTERS for route in ("wheel", "git", "path", "uv add")),
    *((ALL, route) for route in ("wheel", "sdist", "git", "path", "uv add", "uv add path")),
]
TO_A_DENIAL = """
import os, sys
from algenta_contract import Guardrails
from support.{driver} import Driver
from support.script import RISKY, call, latest, simulate

guardrails = Guardrails(webhook_url=os.environ["ALGENTA_WEBHOOK_URL"], require_evidence=True)
run = Driver(base_url=sys.argv[1], profile="execute", guardrails=guardrails).run(
    simulate(RISKY),
    lambda seen: call("log_decision", chosen_action="restock", run_id=latest(seen, "simulate", "run_id")),
    lambda seen: call("execute_decision", decision_id=latest(seen, "log_decision", "decision_id")),
)
print(run.outcomes[0].gate)
"""
WITH_DEPS = """
from dataclasses import dataclass
from pydantic_ai import Agent
from pydantic_ai_algenta import AlgentaToolset

@dataclass
class Deps:
    key: str

toolset = AlgentaToolset[Deps](api_key=lambda ctx: ctx.deps.{attribute})
agent = Agent("test", deps_type=Deps, toolsets=[toolset])
"""
DESCRIBE = """
import importlib.metadata, json
print(json.dumps({
    d.name.replace("_", "-"): {
        "version": d.version,
        "extras": d.metadata.get_all("Provides-Extra", []),
        "entry_points": [[e.group, e.name, e.value] for e in d.entry_points],
    }
    for d in importlib.metadata.distributions()
}))
"""


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def committed(folder):
    return tomllib.loads(run("git", "show", f"HEAD:./{folder}/pyproject.toml", cwd=ROOT))


FOLDERS = [".", *committed(".")["tool"]["uv"]["workspace"]["members"]]
PROJECTS = {project["name"]: project for project in (committed(folder)["project"] for folder in FOLDERS)}


def distributions(target):
    return [ALL] if target == ALL else [CONTRACT, target]


def clone_to(folder):
    run("git", "clone", "--quiet", ROOT, folder)
    return folder


def built(dist, target, suffix):
    return [next(dist.glob(f"{name.replace('-', '_')}-*{suffix}")) for name in distributions(target)]


@dataclass
class Environment:
    folder: Path

    @property
    def python(self):
        return self.folder / "bin" / "python"

    def uv_pip(self, command, *arguments):
        run("uv", "pip", command, "--quiet", "--python", self.python, *arguments)

    def reinstall(self, *requirements):
        """Install with pip, in place of whatever of ours is there."""
        self.uv_pip("uninstall", *PROJECTS)
        run(self.python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements)

    def installed(self):
        return json.loads(run(self.python, "-c", DESCRIBE))

    def denial(self, adapter, stub):
        code = TO_A_DENIAL.format(driver=ADAPTERS[adapter][0])
        # The scripted model comes with the stub, which an adapter's install does not bring.
        path = os.pathsep.join(str(ROOT / folder) for folder in ("tests", "stub-server/src"))
        settings = {"PYTHONPATH": path, "ALGENTA_WEBHOOK_URL": HOOK}
        return run(self.python, "-c", code, stub.url, env=os.environ | settings).strip()

    def type_errors(self, *programs):
        """What pyright says of these programs. Its wheels hold the checker and Node: it fetches nothing."""
        for number, program in enumerate(programs):
            Path(f"program_{number}.py").write_text(program, "utf-8")
        pyright = ["uvx", "--quiet", "--from", "pyright[nodejs]", "pyright"]
        done = subprocess.run(
            [*pyright, "--outputjson", "--pythonpath", self.python, "."],
            env=os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"},  # Or it looks for a newer release.
            stdout=subprocess.PIPE,
        )
        report = json.loads(done.stdout)
        assert report["summary"]["filesAnalyzed"] == len(programs) > 0
        return [(Path(found["file"]).name, found["message"]) for found in report["generalDiagnostics"]]


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("UV_EXCLUDE_NEWER", CUT_OFF)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """What plain `uv build` makes of the root, and of each member."""
    clone = clone_to(tmp_path_factory.mktemp("clone"))
    run("uv", "build", "--quiet", cwd=clone)
    for name in (CONTRACT, *ADAPTERS):
        run("uv", "build", "--quiet", "--package", name, cwd=clone)
    folder = (clone / "dist").rename(tmp_path_factory.mktemp("built") / "dist")
    shutil.rmtree(clone)
    return folder


@pytest.fixture(scope="module")
def environment_for(tmp_path_factory, dist):
    @functools.cache
    def create(target):
        environment = Environment(tmp_path_factory.mktemp("environment"))
        run("uv", "venv", "--quiet", "--python", sys.executable, environment.folder)
        environment.uv_pip("install", "pip", *built(dist, target, ".whl"))
        return environment

    return create


@pytest.fixture
def from_wheels(environment_for, dist):
    def install(target):
        environment = environment_for(target)
        environment.uv_pip("uninstall", *PROJECTS)
        environment.uv_pip("install", *built(dist, target, ".whl"))
        return environment

    return install


@pytest.mark.parametrize(("target", "route"), ROUTES)
def test_an_install_runs_an_agent_to_a_denial(environment_for, dist, tmp_path, algenta_stub, target, route):
    environment, clone = environment_for(target), clone_to(tmp_path / "clone")
    folders = [""] if target == ALL else distributions(target)
    urls = [f"git+{clone.as_uri()}" + (folder and f"#subdirectory={folder}") for folder in folders]
    if route.startswith("uv add"):
        environment.uv_pip("uninstall", *PROJECTS)
        run("uv", "init", "--quiet", "--bare", "--name", "user", "--python", environment.python)
        source = urls[-1] if route == "uv add" else clone
        settings = {"UV_PROJECT_ENVIRONMENT": environment.folder}
        run("uv", "add", "--quiet", "--no-workspace", source, env=os.environ | settings)
    elif route in ("wheel", "sdist"):
        environment.reinstall(*built(dist, target, ".whl" if route == "wheel" else ".tar.gz"))
    else:
        environment.reinstall(*(urls if route == "git" else (clone / folder for folder in folders)))
    shutil.rmtree(clone)

    installed = environment.installed()
    assert {name: installed[name]["version"] for name in PROJECTS.keys() & installed.keys()} == {
        name: PROJECTS[name]["version"] for name in distributions(target)
    }
    if target != ALL:
        assert not ADAPTERS[target][1] & installed.keys()
    for adapter in ADAPTERS if target == ALL else [target]:
        assert environment.denial(adapter, algenta_stub) == "confidence"
    assert algenta_stub.calls("execute_decision")[-1].arguments["webhook_url"] == HOOK


def test_the_root_has_its_members_extras_scripts_and_entry_points(from_wheels, dist):
    environment = from_wheels(ALL)
    root, members = environment.installed()[ALL], PROJECTS.values()
    scripts = [name for member in members for name in member.get("scripts", {})]
    entry_points = [
        [group, *entry]
        for member in members
        for group, entries in {
            "console_scripts": member.get("scripts", {}),
            **member.get("entry-points", {}),
        }.items()
        for entry in entries.items()
    ]

    assert set(root["extras"]) == {extra for m in members for extra in m.get("optional-dependencies", {})}
    assert sorted(root["entry_points"]) == sorted(entry_points)
    for script in scripts:
        assert script in run(environment.folder / "bin" / script, "--help")
    [wheel] = built(dist, ALL, ".whl")
    environment.uv_pip("install", "--dry-run", f"{wheel}[{','.join(root['extras'])}]")


@pytest.mark.parametrize("target", [*ADAPTERS, ALL])
def test_pyright_accepts_the_readmes_code(from_wheels, target):
    readmes = "".join((ROOT / folder / "README.md").read_text("utf-8") for folder in FOLDERS)
    programs = re.findall(r"^```python\n(.*?)^```", readmes, re.DOTALL | re.MULTILINE)
    if target != ALL:
        programs = [p for p in programs if target.replace("-", "_") in p and "algenta_stub" not in p]

    assert from_wheels(target).type_errors(*programs) == []


@pytest.mark.parametrize("site", SITES)
def test_the_quickstart_runs_from_the_wheel(from_wheels, site):
    example = ROOT / "docs" / "examples" / site / "first_run.py"

    assert run(from_wheels(ALL).python, "-B", example) == example.with_suffix(".txt").read_text("utf-8")


@pytest.mark.parametrize("site", SITES)
def test_pyright_accepts_the_quickstart(from_wheels, site):
    shop, *users = (
        (ROOT / "docs" / "examples" / site / f"{name}.py").read_text("utf-8")
        for name in ("shop", "first_run", "agent", "approval", "batch", "guardrails")
    )
    programs = [user.replace("from shop import restock", shop) for user in users]

    assert from_wheels(ALL).type_errors(*programs) == []


def test_pyright_reports_a_misspelt_attribute_of_the_deps(from_wheels):
    programs = (WITH_DEPS.format(attribute=attribute) for attribute in ("key", "kye"))

    errors = from_wheels("pydantic-ai-algenta").type_errors(*programs)

    assert [(file, '"kye"' in message) for file, message in errors] == [("program_1.py", True)], errors
