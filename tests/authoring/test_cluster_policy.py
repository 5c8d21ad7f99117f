from contextlib import contextmanager

import pytest
from airflow import settings
from airflow.policies import hookimpl
from airflow.sdk import DAG, task

from airflow_blocked import Plan


@contextmanager
def cluster_policy(change):
    class Policy:
        @hookimpl
        def task_policy(self, task):
            change(task)

    manager = settings.get_policy_plugin_manager()
    manager.register(policy := Policy())
    try:
        yield
    finally:
        manager.unregister(policy)


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize(("bound", "attempts"), [(min, 2), (max, 4)])
def test_a_cluster_policy_sees_and_sets_the_real_retries(bound, attempts, mapped):
    with DAG("policed") as dag:
        work = task(lambda number: None, task_id="work", retries=1)
        work.expand(number=[1]) if mapped else work(1)
    (adopted,) = Plan().apply(dag).tasks
    with cluster_policy(lambda task: setattr(task, "retries", bound(task.retries, 3))):
        settings.task_policy(adopted)
    assert adopted.retry_policy.node.attempts == attempts
    assert adopted.retries > attempts
