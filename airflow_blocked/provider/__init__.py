"""How the package plugs into Airflow, and every use of an Airflow internal."""
