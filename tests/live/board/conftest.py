import pytest


class Board:
    """The REST API and the pages, as one user."""

    def __init__(self, airflow, user):
        self.http = airflow.login(user)

    def call(self, method, path, body=None, **params):
        return self.http.request(method, f"/blocked/api{path}", json=body, params=params or None)

    def get(self, path, **params):
        response = self.call("GET", path, **params)
        assert response.status_code == 200, response.text
        return response.json()

    def do(self, path, **body):
        response = self.call("POST", path, body or None)
        assert response.status_code == 200, response.text
        return response.json()["message"]

    def refusal(self, path, **body):
        response = self.call("POST", path, body or None)
        return response.status_code, response.json()["detail"]

    def page(self, path, **params):
        response = self.http.get(f"/blocked{path}", params=params or None)
        assert response.status_code == 200, response.text
        return response.text

    def causes(self, run):
        """By kind."""
        found = self.get("/causes", dag_id=run.dag_id, run_id=run.run_id)["causes"]
        return {cause["kind"]: cause for cause in found}


@pytest.fixture(scope="session")
def as_user(airflow):
    return lambda user: Board(airflow, user)


@pytest.fixture(scope="session")
def admin(as_user):
    return as_user("admin")
