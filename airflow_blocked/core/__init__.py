"""Vocabulary and decisions. Nothing here knows Airflow, does I/O or reads a clock."""
