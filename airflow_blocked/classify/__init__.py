"""From an exception to a verdict. Nothing here imports the libraries whose errors it knows."""

from airflow_blocked.classify.chain import classify, recognise

__all__ = ["classify", "recognise"]
