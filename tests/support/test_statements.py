"""A whole run fails, and names them, if it leaves statements out. Part of a run does not."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
CONFTEST = f"""
import sys
sys.path.append({str(ROOT)!r})
from tests.support.statements import StatementCoverage

def pytest_configure(config):
    config.pluginmanager.register(StatementCoverage())
"""
TEST = """
import pgqueue

def test_it():
    with pgqueue.Client("sqlite:///:memory:") as client:
        client.migrate()
"""


def test_the_statements_that_never_ran_are_listed(tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_it.py").write_text(TEST)

    def run(*options):
        command = [sys.executable, "-m", "pytest", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    whole = run()
    assert whole.returncode == 1
    assert "postgres: has_schema\n" in whole.stdout
    assert "sqlite: has_schema\n" not in whole.stdout
    assert run("-k", "test_it").returncode == 0
