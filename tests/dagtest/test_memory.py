from pathlib import Path

import pytest

from harness.service import throttled

pytestmark = pytest.mark.xdist_group("dagtest")


def test_a_result_over_the_limit_is_refused_with_its_size(dags_test):
    tested = dags_test("memory.large_result")
    assert tested.exit_code == 1
    assert "step big is 5,242,882 bytes, over the limit of 4,194,304" in tested.output


def test_a_large_result_goes_to_object_storage(dags_test, service, tmp_path):
    service.script("/work", throttled(600), 200)
    assert (
        dags_test("memory.large_result", result_storage=f"file://{tmp_path}", skip_time=True).exit_code == 0
    )
    assert (len(service.calls("/big")), len(service.calls("/work"))) == (1, 2)
    assert [path.stat().st_size for path in tmp_path.rglob("*.json")] == [5_242_882]


def test_generations_follow_one_another_in_the_one_run(dags_test, service):
    assert dags_test("memory.generations").exit_code == 0
    assert [call.path for call in service.calls()] == ["/before", "/turn"] * 3 + ["/after"]
    assert [call.query["number"] for call in service.calls("/turn")] == ["1", "2", "3"]


def test_a_signal_can_be_scripted(tester, service):
    source = (Path(__file__).parent / "dags" / "memory.py").read_text()
    assert tester.test(source, "signalled", url=service.url, blocked_signals={"go": 5}).exit_code == 0
    assert service.calls("/got")[0].query == {"payload": "5"}
