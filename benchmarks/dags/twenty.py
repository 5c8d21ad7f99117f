from airflow.sdk import DAG, task

with DAG("twenty") as dag:

    @task.blockable
    def add_one(number):
        return number + 1

    number = 0
    for _ in range(20):
        number = add_one(number)
