from airflow.sdk import DAG, task

from airflow_blocked import Plan

with DAG("inverted") as dag:

    @task
    def first():
        return 1

    @task
    def second():
        return 2

    @task
    def stray():
        return 3

    def read(source, ti=None):
        return [ti.xcom_pull(task_ids=source)]

    def peer_is_done(ti):
        return ti.xcom_pull(task_ids="stray")

    stray()
    (
        first()
        >> second()
        >> [
            task.blockable(read, task_id="sound")("first"),
            task.blockable(read, task_id="polls", ready=peer_is_done)("first"),
            task.blockable(read, task_id="in_body")("stray"),
            task.blockable(read, task_id="in_template")("{{ ti.xcom_pull('stray') }}"),
            task(read, task_id="adopted")("stray"),
        ]
    )

Plan().apply(dag)
