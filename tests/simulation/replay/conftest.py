import sys
from functools import partial
from zlib import crc32

import pytest

from tests.dag_helpers import replays


@pytest.fixture(autouse=True)
def _new_world():
    replays.world.reset()


@pytest.fixture
def simulate(simulate):
    return partial(simulate, start=replays.START, stop_after="3h")


@pytest.fixture
def load(tmp_path):
    """Import source text as the module of that name."""
    names = set()

    def load_module(name, source):
        names.add(name)
        # Each version has a folder of its own, since a new worker would have cached nothing of the old file.
        folder = tmp_path / str(crc32(source.encode()))
        folder.mkdir(exist_ok=True)
        return replays.load(folder / f"{name}.py", source)

    yield load_module
    for name in names:
        sys.modules.pop(name, None)
