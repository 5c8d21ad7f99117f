"""The ``simulate`` fixture. pytest imports this in every session, so it imports nothing until it is used."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from airflow_blocked.testing.result import Simulation


@pytest.fixture
def simulate(request: pytest.FixtureRequest) -> Callable[..., Simulation]:
    """``airflow_blocked.testing.simulate``. If the test fails, its report shows the timeline."""
    from airflow_blocked.testing import simulation

    def run(*args: Any, **kwargs: Any) -> Simulation:
        result = simulation.simulate(*args, **kwargs)
        request.node.add_report_section("call", "timeline", result.timeline)
        return result

    return run
