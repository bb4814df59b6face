"""Gives the root distribution, which contains every package, the metadata of the workspace's members."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


class MembersMetadata(MetadataHookInterface):
    """Merges the members' dependencies, extras, scripts and entry points."""

    def update(self, metadata: dict[str, Any]) -> None:
        folders = _read(Path(self.root))["tool"]["uv"]["workspace"]["members"]
        projects = [_read(Path(self.root, folder))["project"] for folder in folders]
        members = {project["name"]: project for project in projects}
        dependencies: set[str] = set()
        extras: dict[str, set[str]] = defaultdict(set)
        scripts: dict[str, str] = {}
        entry_points: dict[str, dict[str, str]] = defaultdict(dict)
        for project in projects:
            dependencies |= _outside(project.get("dependencies", ()), members)
            for extra, requirements in project.get("optional-dependencies", {}).items():
                extras[extra] |= _outside(requirements, members)
            scripts |= project.get("scripts", {})
            for group, entries in project.get("entry-points", {}).items():
                entry_points[group] |= entries
        metadata["dependencies"] = sorted(dependencies)
        metadata["optional-dependencies"] = {extra: sorted(found) for extra, found in extras.items()}
        metadata["scripts"], metadata["entry-points"] = scripts, dict(entry_points)


class BesideTheMembers(BuildHookInterface):
    """The workspace installs the members too, so there the root leaves them their scripts and entry points.

    uv's `package = false` would do that, but also makes `uv add PATH` install nothing.
    """

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            self.metadata.core.scripts.clear()
            self.metadata.core.entry_points.clear()


def _read(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))


def _outside(requirements: Iterable[str], members: dict[str, Any]) -> set[str]:
    """The requirements, with each one on a member replaced by what its extras need."""
    found = set()
    for text in requirements:
        requirement = Requirement(text)
        if requirement.name not in members:
            found.add(text)
            continue
        for extra in requirement.extras:
            found |= _outside(members[requirement.name]["optional-dependencies"][extra], members)
    return found
