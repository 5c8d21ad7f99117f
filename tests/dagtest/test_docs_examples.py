import re
from contextlib import closing
from pathlib import Path

import pytest

from harness.vendor import Vendor

pytestmark = pytest.mark.xdist_group("dagtest")

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *(f"docs/{name}.md" for name in ("concepts", "dependencies", "checkpoints", "on-call"))]
EXAMPLES = {
    re.search(r"@dag.*\ndef (\w+)", source)[1]: source
    for page in PAGES
    for source in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
}


@pytest.mark.parametrize("dag_id", EXAMPLES)
def test_the_example_succeeds(tester, dag_id):
    with closing(Vendor()) as vendor:
        env = {"AIRFLOW_CONN_VENDOR": vendor.url, "AIRFLOW__BLOCKED__SKIP_TIME": "True"}
        script = {
            "blocked_answers": {"mail": "reject", "*": "approve"},
            "blocked_signals": {"contract_signed": 7},
        }
        tested = tester.test(EXAMPLES[dag_id], dag_id, env=env, **script)
    assert tested.exit_code == 0, tested.output
