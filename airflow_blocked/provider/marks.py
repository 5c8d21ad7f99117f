"""The marks by which we know our own among Airflow's Dags, tasks and triggers."""

PLAN_ATTRIBUTE = "_blocked_plan"
#: A key in ``template_fields_renderers``, the one free field that every serialized task has.
GUARD_MARK = "airflow_blocked"
SIGNAL_TRIGGER = "airflow_blocked.triggers.signal.SignalTrigger"
#: The ``next_method`` of a task that we have parked.
RESUME_METHOD = "blocked_resume"
CHECKPOINT_KEY = "blocked_checkpoint"
