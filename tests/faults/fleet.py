"""The worker processes, started again whenever they end, as a service manager would."""

import signal
import subprocess
import threading

from tests.faults import processes

PLAIN = ("worker-1", "worker-2")
SUPERVISOR = "supervisor"


class Fleet:
    def __init__(self, run, supervised):
        self._run, self._supervised = run, supervised
        names = (*PLAIN, SUPERVISOR) if supervised else PLAIN
        #: What the next process of each name is started with.
        self.settings = {
            name: run.settings._replace(**run.route(name), supervised=name == SUPERVISOR)
            for name in names
        }
        self.size = len(PLAIN) + supervised
        self.processes = {}
        self._lock = threading.Lock()

    def keep_up(self):
        with self._lock:
            for name in self.settings:
                process = self.processes.get(name)
                if process is None or process.poll() is not None:
                    if process:
                        self._run.ledger.write("exited", name, process.pid, process.returncode)
                    self.processes[name] = self._start(name)

    def left_down(self):
        """Within this context, no process is started again."""
        return self._lock

    def _start(self, name):
        command = ["tests.faults.worker"]
        if name == SUPERVISOR:
            command = ["pgqueue", "work", "tests.faults.worker:worker"]
            command += ["--processes", str(self._supervised)]
        return self._run.python(self.settings[name], *command, stdout=self._run.log.fd)

    def name_of(self, pid):
        """The name that a process, or its supervisor, runs under. None if it is not ours."""
        pids = {process.pid: name for name, process in list(self.processes.items())}
        return pids.get(pid) or pids.get(processes.parent(pid))

    def change(self, name, **settings):
        with self._lock:
            self.settings[name] = self.settings[name]._replace(**settings)
            return self.processes[name]

    def stop(self, patience):
        """Stop every process in good order, and return the names of those that would not."""
        for process in self.processes.values():
            process.send_signal(signal.SIGTERM)
        return [name for name, process in self.processes.items() if not ends(process, patience)]


def ends(process, timeout):
    try:
        process.wait(timeout)
    except subprocess.TimeoutExpired:
        return False
    return True
