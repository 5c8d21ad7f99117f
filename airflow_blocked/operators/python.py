"""The guarded ``PythonOperator``."""

from airflow.providers.standard.operators.python import PythonOperator

from airflow_blocked.operators.guard import Guard


class BlockablePythonOperator(Guard, PythonOperator):
    """``PythonOperator`` with the node settings."""
