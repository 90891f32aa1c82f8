"""A worker does not keep the memory that its jobs have freed."""

import subprocess
import sys

PROGRAM = """
import resource, sys, threading, time
from pgqueue import Client, Mux, Worker

MB, THREADS = 2**20, 4
client = Client(sys.argv[1])
mux, together, kept = Mux(client=client), threading.Barrier(THREADS), []

def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()

@mux.task
def build():
    together.wait(30)
    rows = [bytes([n % 256]) * 4096 for n in range(20 * MB // 4096)]
    kept.append(rows[-1] * 2)  # it lies above the rows, so that freeing them shrinks no heap

with Worker(client, mux, threads=THREADS):
    idle = resident()
    for job in client.enqueue_many([build] * THREADS):
        assert client.wait(job.id, timeout=30).state == "completed"
    deadline = time.monotonic() + 30
    while (grown := resident() - idle) > 20 * MB:
        assert time.monotonic() < deadline, f"it keeps {grown // MB} MB"
        time.sleep(0.05)
"""


def test_an_idle_worker_keeps_less_than_one_jobs_peak(sqlite):
    sqlite.client().migrate()
    subprocess.run([sys.executable, "-c", PROGRAM, sqlite.url], check=True)
