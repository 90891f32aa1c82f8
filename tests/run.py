"""Runs every check and test through tox: `python3 tests/run.py [tox arguments]`.

It needs nothing but Python 3.11 or later, and installs its tools under `.cache/`.
With no arguments the environments run side by side, and each prints its output as it ends.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / ".cache/tox"
REQUIREMENTS = ["tox>=4.22", "tox-uv>=1.20"]
SIDE_BY_SIDE = ["run-parallel", "--parallel=all"]
OLDEST_SUPPORTED = (3, 11)
# A pre-release is left out, because dependencies have no wheels for it yet.
PRINT_MINOR_VERSION = """
import sqlite3, sys
assert sys.version_info.releaselevel == "final"
print(sys.version_info.minor)
"""


def supported_pythons():
    """The interpreters on PATH and under pyenv, oldest first."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    folders = [*os.get_exec_path(), *pyenv.glob("versions/3.*[0-9]/bin")]
    found = {sys.version_info.minor: sys.executable}
    for folder in folders:
        for python in Path(folder).glob("python3.[1-9][0-9]"):
            probe = subprocess.run([python, "-c", PRINT_MINOR_VERSION], capture_output=True)
            if probe.returncode == 0:
                found.setdefault(int(probe.stdout), str(python))
    return [found[minor] for minor in sorted(found) if (3, minor) >= OLDEST_SUPPORTED]


def main():
    pythons = supported_pythons()
    if not pythons:
        sys.exit("pgqueue needs Python 3.11 or later.")
    os.environ.setdefault("PGQUEUE_TEST_OLDEST_PYTHON", pythons[0])
    os.environ.setdefault("PGQUEUE_TEST_NEWEST_PYTHON", pythons[-1])

    tox = TOOLS / "bin/tox"
    if not tox.exists():
        venv.create(TOOLS, clear=True, symlinks=True, with_pip=True)
        subprocess.run([TOOLS / "bin/pip", "install", "--quiet", *REQUIREMENTS], check=True)
    os.execv(tox, [tox, "--conf", ROOT / "tox.ini", *(sys.argv[1:] or SIDE_BY_SIDE)])


if __name__ == "__main__":
    main()
