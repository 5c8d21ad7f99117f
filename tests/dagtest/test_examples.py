from contextlib import closing
from pathlib import Path

import pytest

from harness.vendor import Vendor

pytestmark = pytest.mark.xdist_group("dagtest")

EXAMPLES = Path(__file__).parents[2] / "dags"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_example_succeeds(tester, path):
    with closing(Vendor()) as vendor:
        env = {"AIRFLOW_CONN_VENDOR": vendor.url, "AIRFLOW__BLOCKED__SKIP_TIME": "True"}
        tested = tester.test(path.read_text(), path.stem, env=env)
    assert tested.exit_code == 0, tested.output
