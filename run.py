"""Set CTS up in .venv, once, and open the dashboard.

python run.py         the dashboard; takes the options of `cts app`
python run.py test    the tests; takes the options of pytest
"""

import hashlib
import os
import platform
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
TESTED = ROOT / "assets" / "tested-versions.txt"
LONGEST_FOLDER = 65
"""Windows limits a path to 259 characters by default, and PyTorch's deepest file in .venv takes the rest."""


def obstacle() -> "str | None":
    """Why the libraries cannot be installed with this Python in this folder, and what to do about it."""
    if not (3, 11) <= sys.version_info[:2] <= (3, 14):
        return (
            f"CTS needs Python 3.11 to 3.14, for which PyTorch is built; this is {platform.python_version()}. "
            "Install one of those from python.org, and run this again with it."
        )
    if sys.platform == "win32" and sysconfig.get_platform() != "win-amd64":
        return (
            "On Windows, PyTorch needs the 64-bit Python for Intel and AMD processors, which also runs on Arm. "
            'Install the "Windows installer (64-bit)" from python.org, and run this again with it.'
        )
    if sys.platform == "win32" and len(str(ROOT)) > LONGEST_FOLDER and not long_paths_enabled():
        return (
            f"The path of this folder has {len(str(ROOT))} characters, and Windows cannot install PyTorch below one "
            f"of more than {LONGEST_FOLDER}. Move the folder to a shorter path, such as {Path.home() / 'cts'}, "
            "and run this again there."
        )
    if sys.platform == "darwin" and platform.machine() != "arm64":
        return (
            "PyTorch is not built for Macs with an Intel processor: use another computer. "
            "If this Mac has Apple silicon, install Python from python.org, and run this again with it."
        )
    if sys.platform == "darwin" and int(platform.mac_ver()[0].split(".")[0]) in range(11, 14):
        return f"PyTorch needs macOS 14 or newer; this is {platform.mac_ver()[0]}. Update macOS, and run this again."
    return None


def long_paths_enabled() -> bool:
    if sys.platform != "win32":
        return True
    import winreg

    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Control\FileSystem") as key:
            return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
    except OSError:
        return False


def require_system_libraries() -> None:
    """XGBoost needs a library that pip cannot install."""
    advice = {
        "win32": "Install the Microsoft Visual C++ Redistributable (x64)",
        "darwin": "Install OpenMP with `brew install libomp`",
    }.get(sys.platform)
    if advice and subprocess.run([str(PYTHON), "-c", "import xgboost"], capture_output=True).returncode:
        sys.exit(f"XGBoost is installed but cannot start. {advice}, and run this again.")


def pip(*arguments: str, quiet: bool = False) -> bool:
    command = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=quiet).returncode == 0


def set_up(project: str) -> None:
    """Install the project with the tested libraries, unless that was done in this folder with these requirements."""
    requirements = (ROOT / "requirements.txt").read_text("utf-8")
    wanted = hashlib.sha256(f"{ROOT}{project}{requirements}".encode() + TESTED.read_bytes())
    wanted.update((ROOT / "pyproject.toml").read_bytes())
    done = ENVIRONMENT / f"cts-{wanted.hexdigest()[:12]}"
    if done.exists() and PYTHON.exists():
        return
    problem = obstacle()  # No walrus: an old Python must get this far.
    if problem:
        sys.exit(problem)
    print(f"Setting CTS up in {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    if not (PYTHON.exists() and any(PYTHON.parent.glob("pip*"))):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt", clear=True)
    # On Linux, PyPI's torch brings 3 GB of CUDA. Take a CPU build: from pip's local links, or else from PyTorch.
    torch = next(line for line in requirements.splitlines() if line.startswith("torch"))
    if sys.platform == "linux" and not pip("--no-deps", "--no-index", torch, quiet=True):
        pip("--no-deps", "--index-url", CPU_INDEX, torch)
    if not pip("--constraint", str(TESTED), "--editable", project):
        sys.exit("The installation failed, for the reason above. Fix that and run this again.")
    require_system_libraries()
    done.touch()


def main(arguments: "list[str]") -> int:
    if arguments[:1] == ["test"]:
        set_up(".[test]")
        command = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal", *arguments[1:]]
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # The test processes already fill the cores.
    else:
        set_up(".")
        command = ["cts_core", "app", *arguments]
    return subprocess.call([str(PYTHON), "-m", *command], cwd=ROOT)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
