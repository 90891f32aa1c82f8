"""Child processes that cannot outlive the run, and what Linux tells about them."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Its input closes even if the run is killed outright. It then ends its own process group.
JANITOR = ["sh", "-c", "trap '' HUP TERM; read -r _; kill -KILL 0"]


class Family:
    """One process group, killed at the end of a `with` block, stopped members included."""

    def __enter__(self):
        self._janitor = subprocess.Popen(JANITOR, stdin=subprocess.PIPE, process_group=0)
        self._lifeline = f"/proc/{os.getpid()}/fd/{self._janitor.stdin.fileno()}"
        self._members = []
        return self

    def __exit__(self, *exc_info):
        self._janitor.communicate()
        for process in self._members:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:  # closes its pipes and reaps it
                pass

    def start(self, *command, **options):
        options.setdefault("stdin", subprocess.DEVNULL)
        process = subprocess.Popen(command, process_group=self._janitor.pid, **options)
        self._members.append(process)
        return process

    def python(self, *arguments, env=None, pgqueue_in=None, **options):
        """Run a module that can import `tests`, and by default this process's `pgqueue`."""
        import pgqueue

        path = os.pathsep.join([pgqueue_in or str(Path(pgqueue.__file__).parents[1]), str(ROOT)])
        env = {**os.environ, **(env or {}), "PYTHONPATH": path, "FAULTS_LIFELINE": self._lifeline}
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # or hundreds of processes would compile anew
        return self.start(sys.executable, "-P", "-m", *arguments, env=env, **options)


def stay_in_family():
    """A supervisor gives each child a process group of its own, which needs its own janitor."""
    if os.getpgid(0) == os.getpid():
        lifeline = os.open(os.environ["FAULTS_LIFELINE"], os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(lifeline, True)
        os.posix_spawnp("sh", JANITOR, {}, file_actions=[(os.POSIX_SPAWN_DUP2, lifeline, 0)])


def status(pid):
    """The fields of a process's status, or none if it is gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_alive(pid):
    return not status(pid).get("State", "Z").startswith("Z")


def parent(pid):
    return int(status(pid).get("PPid", 0))


def children(pid):
    everyone = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [child for child in everyone if parent(child) == pid and is_alive(child)]


def descendants(pid):
    """The process itself, and then each after its parent."""
    return [pid, *(each for child in children(pid) for each in descendants(child))]


def send(pid, signal_number):
    """Return whether the process was there to get the signal."""
    with contextlib.suppress(ProcessLookupError):
        if is_alive(pid):
            os.kill(pid, signal_number)
            return True
    return False
