"""Parsing Dag files as Airflow's Dag processor does, with no database."""

from __future__ import annotations

from pathlib import Path

from airflow.configuration import conf
from airflow.dag_processing.bundles.local import LocalDagBundle
from airflow.dag_processing.dagbag import BundleDagBag
from airflow.sdk import DAG

from airflow_blocked.provider.release import SINCE_3_4, only_some_have


def dag_files(folder: Path) -> list[Path]:
    """By Airflow's own rules, ``.airflowignore`` among them."""
    safe_mode = conf.getboolean("core", "dag_discovery_safe_mode")
    files = only_some_have("utils.file")
    if not SINCE_3_4:
        return [Path(each) for each in files.list_py_file_paths(folder, safe_mode=safe_mode)]
    importers = only_some_have("sdk.importers").get_importer_registry()
    found = importers.list_dag_definitions(LocalDagBundle(name="lint", path=str(folder)), safe_mode=safe_mode)
    # One that cannot be read comes as an error, and one in an archive by its path in there.
    paths = (
        folder / each.source_reference if hasattr(each, "source_reference") else Path(repr(each))
        for _, each in found
    )
    return list(dict.fromkeys(filter(None, map(files.find_enclosing_file, paths))))


def parse(path: Path, root: Path) -> tuple[list[DAG], list[str]]:
    """A file's Dags, and its import errors."""
    bag = BundleDagBag(path.absolute(), bundle_path=root.absolute(), safe_mode=False, load_op_links=False)
    return list(bag.dags.values()), list(bag.import_errors.values())
