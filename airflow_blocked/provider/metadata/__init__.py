"""Airflow's own tables, as the ledger reads and changes them."""

from airflow_blocked.provider.metadata.holds import Holds
from airflow_blocked.provider.metadata.requests import Requests
from airflow_blocked.provider.metadata.sealing import Sealing
from airflow_blocked.provider.metadata.sweeps import Sweeps
from airflow_blocked.provider.metadata.views import RunView, Stall, TaskView

__all__ = ["Metadata", "RunView", "Stall", "TaskView"]


class Metadata(Sweeps, Holds, Requests, Sealing):
    pass
