"""One module per library family, each with a table from class name to rule."""

from __future__ import annotations

from airflow_blocked.classify.meanings import Rules
from airflow_blocked.classify.rules import (
    airflow,
    aws,
    azure,
    databases,
    github,
    google,
    http_clients,
    llm,
    python,
    slack,
    stripe,
)

RULES: Rules = {
    name: rule
    for family in (airflow, aws, azure, databases, github, google, http_clients, llm, python, slack, stripe)
    for name, rule in family.RULES.items()
}
