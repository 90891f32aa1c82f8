"""A pytest plugin that fails a whole run if a named SQL statement never ran on a database.

Only the test processes are watched, so each statement needs a test that runs it in one of them.
"""

import sys

import pytest

from pgqueue.drivers.statements import Statements, named_statements


class StatementCoverage:
    def __init__(self):
        self._ran, self._missed = set(), []

    def pytest_sessionstart(self):
        compile_statement = Statements.__missing__

        def record(statements, name):
            # pgqueue looks a statement up as it runs it. A test may do so only to read it.
            if sys._getframe(1).f_globals["__name__"].startswith("pgqueue."):
                self._ran.add(f"{statements.dialect.name}: {name}")
            return compile_statement(statements, name)

        Statements.__missing__ = record

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        self._ran.update(getattr(node, "workeroutput", {}).get("statements", ()))

    def pytest_sessionfinish(self, session):
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["statements"] = list(self._ran)
        elif _ran_every_test(session):
            self._missed = sorted(_every_statement() - self._ran)
            if self._missed:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self._missed:
            terminalreporter.section("FAILED: no test ran these SQL statements", red=True)
            terminalreporter.line("\n".join(self._missed))


def _every_statement():
    return {
        f"{database}: {name}"
        for database in ("postgres", "sqlite")
        for name in named_statements("shared") | named_statements(database)
    }


def _ran_every_test(session):
    config = session.config
    paths = {(config.invocation_params.dir / arg).resolve() for arg in config.args}
    filters = "keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "quick", "maxfail"
    return (
        paths <= {config.rootpath.resolve(), config.rootpath.resolve() / "tests"}
        and not any(config.getoption(name, None) for name in (*filters, "collectonly"))
        and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    )
