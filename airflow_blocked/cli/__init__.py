"""``airflow blocked``."""
