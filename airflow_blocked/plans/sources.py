"""Where an author keeps a plan."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from airflow_blocked.plans import reading
from airflow_blocked.plans.reading import Document

Source = str | os.PathLike[str] | Mapping[str, Any] | BaseModel


def path_of(source: object) -> Path | None:
    """Airflow has no fixed working directory, so a relative path is first sought beside the calling file."""
    if not isinstance(source, str | os.PathLike):
        return None
    if "\n" in str(source) or str(source).lstrip().startswith("{"):
        raise TypeError("Text is taken for a path here. Give a file's path, or the plan as a mapping.")
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    beside = Path(frame.f_code.co_filename).parent / source
    return beside if beside.exists() else Path(source)


def read(source: object) -> Document:
    path = path_of(source)
    return reading.read_file(path) if path else reading.read_value(source)
