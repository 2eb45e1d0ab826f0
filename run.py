"""Set CTS up in .venv, once, and open the dashboard.

python run.py         the dashboard; takes the options of `cts app`
python run.py test    the tests; takes the options of pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def pip(*arguments: str, quiet: bool = False) -> bool:
    command = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=quiet).returncode == 0


def set_up(project: str) -> None:
    """Install the project, unless that was done in this folder with these requirements."""
    requirements = (ROOT / "requirements.txt").read_text("utf-8")
    wanted = hashlib.sha256(f"{ROOT}{project}{requirements}".encode() + (ROOT / "pyproject.toml").read_bytes())
    done = ENVIRONMENT / f"cts-{wanted.hexdigest()[:12]}"
    if done.exists() and PYTHON.exists():
        return
    print(f"Setting CTS up in {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    if not (PYTHON.exists() and any(PYTHON.parent.glob("pip*"))):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt", clear=True)
    # On Linux, PyPI's torch brings 3 GB of CUDA. Take a CPU build: from pip's local links, or else from PyTorch.
    torch = next(line for line in requirements.splitlines() if line.startswith("torch"))
    if sys.platform == "linux" and not pip("--no-deps", "--no-index", torch, quiet=True):
        pip("--no-deps", "--index-url", CPU_INDEX, torch)
    if not pip("--editable", project):
        sys.exit("The installation failed, for the reason above. Fix that and run this again.")
    done.touch()


def main(arguments: "list[str]") -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"CTS needs Python 3.11 or newer; this is {sys.version.split()[0]}.")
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
