"""The Dags behind docs/operators.md, for S3."""

import os

from airflow.providers.amazon.aws.operators.s3 import S3CreateObjectOperator
from guarding import both_ways


def as_the_worker(context):
    """With no Connection the hook uses the worker's own keys. These, and their endpoint, are the test's."""
    os.environ.update(
        AWS_ACCESS_KEY_ID="worker",
        AWS_SECRET_ACCESS_KEY="fake-worker-key",
        AWS_ENDPOINT_URL=context["dag_run"].conf["url"],
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


for way, guard in both_ways("table_s3"):
    guard(S3CreateObjectOperator)(
        task_id="s3",
        aws_conn_id=f"s3_{way}",
        s3_bucket="reports",
        s3_key=way,
        data="{{ run_id }}",
        replace=True,
        region_name="us-east-1",
        botocore_config={"retries": {"total_max_attempts": 1}},
        pre_execute=as_the_worker,
    )
