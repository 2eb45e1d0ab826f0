"""What run.py says before it installs, and what it installs."""

import platform
import sys
import sysconfig
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import run


def requirements(path):
    return [Requirement(line) for line in path.read_text("utf-8").splitlines() if line and not line.startswith("#")]


def test_every_requirement_allows_its_tested_version():
    tested = {canonicalize_name(each.name): next(iter(each.specifier)).version for each in requirements(run.TESTED)}
    for needed in requirements(run.ROOT / "requirements.txt"):
        assert tested[canonicalize_name(needed.name)] in needed.specifier, needed


@pytest.mark.parametrize(
    ("computer", "advice"),
    [
        ({}, None),
        ({"python": (3, 10)}, "Python 3.11 to 3.14"),
        ({"python": (3, 15)}, "Python 3.11 to 3.14"),
        ({"system": "win32"}, None),
        ({"system": "win32", "build": "win-arm64"}, "64-bit Python"),
        ({"system": "win32", "folder": "x" * 70}, "Move the folder"),
        ({"system": "win32", "folder": "x" * 70, "long paths": True}, None),
        ({"system": "darwin"}, None),
        ({"system": "darwin", "processor": "x86_64"}, "Intel processor"),
        ({"system": "darwin", "macOS": "13.6"}, "macOS 14"),
    ],
)
def test_a_computer_on_which_pytorch_cannot_be_installed_gets_advice(computer, advice, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(run, "ROOT", Path(computer.get("folder", "cts")))
        patch.setattr(run, "long_paths_enabled", lambda: computer.get("long paths", False))
        patch.setattr(sysconfig, "get_platform", lambda: computer.get("build", "win-amd64"))
        patch.setattr(platform, "machine", lambda: computer.get("processor", "arm64"))
        patch.setattr(platform, "mac_ver", lambda: (computer.get("macOS", "14.0"),))
        patch.setattr(sys, "version_info", computer.get("python", (3, 11)))
        patch.setattr(sys, "platform", computer.get("system", "linux"))
        said = run.obstacle()
    assert advice in said if advice else said is None
