# Each of these is an Airflow Dag.
from plan_dags import ask_the_service, from_conf, paged, real_ones

from airflow_blocked import Plan

narrow = from_conf("data_narrow", paged(), max_active_tis_per_dagrun=1, max_blocked="1s")
wide = from_conf("data_wide")
replanned = from_conf("data_replanned", Plan(compensate=True), replan=ask_the_service)
globals().update(real_ones(1))
