"""Parsing Dag files as Airflow's Dag processor does, with no database."""

from __future__ import annotations

from pathlib import Path

from airflow.configuration import conf
from airflow.dag_processing.dagbag import BundleDagBag
from airflow.sdk import DAG
from airflow.utils.file import list_py_file_paths


def dag_files(folder: Path) -> list[Path]:
    """By Airflow's own rules, ``.airflowignore`` among them."""
    safe_mode = conf.getboolean("core", "dag_discovery_safe_mode")
    return [Path(each) for each in list_py_file_paths(folder, safe_mode=safe_mode)]


def parse(path: Path, root: Path) -> tuple[list[DAG], list[str]]:
    """A file's Dags, and its import errors."""
    bag = BundleDagBag(path.absolute(), bundle_path=root.absolute(), safe_mode=False, load_op_links=False)
    return list(bag.dags.values()), list(bag.import_errors.values())
