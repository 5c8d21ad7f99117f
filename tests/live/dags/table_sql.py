"""The Dags behind docs/operators.md, for SQL."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from guarding import both_ways

for way, guard in both_ways("table_sql"):
    guard(SQLExecuteQueryOperator)(
        task_id="sql",
        conn_id=f"sql_{way}",
        sql=[
            "create table if not exists orders (id int)",
            "insert into orders values (7)",
            "select * from orders",
        ],
    )
