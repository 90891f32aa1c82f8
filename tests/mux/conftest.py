from tests.runtime.conftest import mux, run, run_again  # noqa: F401
