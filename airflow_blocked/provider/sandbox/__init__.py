"""
Airflow in one process, for simulations.

Its tables, its scheduling rules and its task runner are the real ones. Only the loops and the HTTP calls
between them are stood in for.
"""
