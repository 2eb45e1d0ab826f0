"""The one benchmark command. Run it on an idle computer: python -m benchmarks [NAME ...]

A benchmark's own options go to `python -m benchmarks.NAME`.
"""

import argparse
import ast
import platform
import subprocess
import sys
from pathlib import Path

import psutil


def benchmarks():
    """The first line of each module here that has a main(), read without importing it."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        tree = ast.parse(path.read_text("utf-8"))
        if any(getattr(node, "name", "") == "main" for node in tree.body):
            found[path.stem] = ast.get_docstring(tree).splitlines()[0]
    return found


if __name__ == "__main__":
    known = benchmarks()
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:<16}{about}" for name, about in known.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all of those below")
    names = parser.parse_args().names or list(known)
    if unknown := set(names) - known.keys():
        parser.error(f"no benchmark is called {min(unknown)}; --help lists them")
    memory = psutil.virtual_memory().total / 1e9
    print(f"{platform.platform()}, Python {platform.python_version()}, {psutil.cpu_count()} cores, {memory:.0f} GB")
    failed = []
    for name in names:
        print(f"\n== {name}: {known[name]}", flush=True)
        if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]):
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
