"""A real Airflow on loopback and a fake outside service, for the demo, the tests and the benchmarks."""
