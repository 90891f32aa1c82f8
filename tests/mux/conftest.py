from tests.runtime.conftest import mux, run  # noqa: F401
