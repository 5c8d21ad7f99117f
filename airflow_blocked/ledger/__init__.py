"""The record of plans, nodes and blocks, in Airflow's database. Runs only on the server."""
