"""Unpacks Debian's build of a program into a cache. Root is not needed."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

# A launcher takes the place of each unpacked program, so that the program also finds its
# libraries when a sibling starts it, as initdb starts postgres.
LAUNCHER = """#!/bin/sh
root="${{0%/*}}/{root}"
{start} "$0.real" "$@"
"""


class Unavailable(Exception):
    """This source cannot provide the program here."""


def from_debian(package, programs, suite=None, standalone=True):
    """Unpack `package` and its dependencies, and return the folder that holds `programs`.

    `programs` is a glob. `suite` names another Debian release, taken from the machine's own mirror.
    A standalone copy brings every library, down to the loader, so it runs on any release;
    otherwise only the libraries that the machine lacks are fetched.
    """

    def unpack(root):
        with tempfile.TemporaryDirectory(dir=root) as state:
            for archive in _download(package, suite, standalone, Path(state)):
                _run("dpkg-deb", "--extract", archive, root)
        for program in list(root.glob(programs)):
            _add_launcher(program, root, standalone)

    return next(cached(f"{package}-{suite or 'debian'}", unpack).glob(programs)).parent


def cached(name, fill):
    """A folder that `fill(folder)` fills once, and that later test runs find ready."""
    # Not in the checkout or the home folder: under root, servers run as another user.
    cache = Path(tempfile.gettempdir()) / f"pgqueue-programs-{os.geteuid()}"
    cache.mkdir(mode=0o755, exist_ok=True)
    if cache.lstat().st_uid != os.geteuid():
        raise Unavailable(f"{cache} belongs to another user")
    root = cache / name
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test workers fetch once
        if not (root / "complete").exists():
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir()
            fill(root)
            (root / "complete").touch()
    return root


def _download(package, suite, standalone, state):
    """Run apt with its state in a private folder, and return the archives that it fetched."""
    for folder in "lists", "archives":
        (state / folder / "partial").mkdir(parents=True)
    settings = {"Dir::State::Lists": state / "lists", "Dir::Cache": state, "Debug::NoLocking": 1}
    if standalone:
        (state / "status").touch()
        settings["Dir::State::status"] = state / "status"

    def apt(*arguments):
        return _run("apt-get", *(f"-o{key}={value}" for key, value in settings.items()), *arguments)

    apt("update")
    if suite:
        mirrors = apt("indextargets", "--format=$(REPO_URI)", "Label: Debian").split()
        if not mirrors:
            raise Unavailable("apt has no Debian mirror")
        sources = state / "sources.list"
        sources.write_text(f"deb [signed-by={DEBIAN_KEYRING}] {mirrors[0]} {suite} main\n")
        settings |= {"Dir::Etc::SourceList": sources, "Dir::Etc::SourceParts": "-"}
        apt("update")
    apt("install", "--yes", "--download-only", "--reinstall", "--no-install-recommends", package)
    return sorted(state.glob("archives/*.deb"))


def _add_launcher(program, root, standalone):
    folders = [*root.glob("lib/*-linux-gnu*"), *root.glob("usr/lib/*-linux-gnu*")]
    folders += root.glob("usr/lib/*/pulseaudio")  # Chromium's libpulse has an absolute rpath
    libraries = ":".join(f"$root/{folder.relative_to(root)}" for folder in folders)
    if standalone:
        loader = next(file for folder in folders for file in folder.glob("ld-linux*"))
        start = f'exec "$root/{loader.relative_to(root)}" --library-path "{libraries}"'
    else:
        start = f'LD_LIBRARY_PATH="{libraries}" exec'
    program.rename(f"{program}.real")
    program.write_text(LAUNCHER.format(root=os.path.relpath(root, program.parent), start=start))
    program.chmod(0o755)


def _run(*command):
    if not shutil.which(command[0]):
        raise Unavailable(f"{command[0]} is not installed")
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{command[0]} failed: {done.stderr.strip()[-500:]}")
    return done.stdout
