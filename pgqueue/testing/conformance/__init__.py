"""The tests that every driver must pass. They need pytest."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.suite")

from pgqueue.testing.conformance.suite import DriverConformance  # noqa: E402

__all__ = ["DriverConformance"]
