from datetime import datetime, timezone

import pytest

NOW = datetime(2030, 1, 1, tzinfo=timezone.utc)
RUN_ID = "scheduled__2030-01-01T00:00:00+00:00"


@pytest.mark.parametrize("width", [80, 100, 120, 160, 240])
def test_the_list_fits_the_terminal_without_breaking_a_name(monkeypatch, capsys, width):
    from airflow_blocked.cli import output
    from airflow_blocked.ledger.queries import BlockRow

    names = {
        "id": "b12",
        "dag_id": "vendor_outage",
        "reason": "external_service_unavailable",
        "owner": "purchasing",
    }
    row = BlockRow.model_construct(
        **names,
        **dict.fromkeys(("since", "sla_at", "next_check_at"), NOW),
        cause="c1",
        run_id=RUN_ID,
        task_id="price",
        map_index=11,
        message="Blocked on external_service_unavailable: AirflowException: 503:Service Unavailable",
        resume_condition="'vendor' answers again",
    )
    monkeypatch.setenv("COLUMNS", str(width))
    output.blocked_tasks([row, row], "table", NOW)
    printed = capsys.readouterr().out
    print(printed)
    header, _, first, *_ = printed.splitlines()
    assert len(header) <= width
    assert all(name in first for name in (*names.values(), "price[11]"))
    assert (RUN_ID in first) != ("No room for run_id" in printed)
    assert ("(as above)" in printed) == ("message" in header)
