import re
import subprocess
import sys
from pathlib import Path

import psutil


def test_the_demo_tells_its_story_and_leaves_nothing_running(tmp_path):
    command = [sys.executable, "-m", "harness.demo", "--exit", "--home", str(tmp_path)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as demo:
        try:
            story = demo.communicate(timeout=1200)[0]
        finally:
            demo.terminate()  # Not a kill, so that it stops its Airflow.
    print(story)
    assert demo.returncode == 0
    assert "12 tasks are blocked on one cause" in story
    assert "external_service_unavailable" in story
    assert "upstream_dependency" in story
    assert "Nothing is blocked." in story
    assert "The prices add up to 780." in story
    assert re.search(r"succeeded on try 1 +13 of 13\n", story)
    assert re.search(r"once it was back +12\n", story)
    assert not [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(tmp_path)]
