"""What the file says, as Compose reads it. `make matrix ARGS=compose` runs its services."""

import subprocess
import sys

import httpx
import pytest

from harness import compose, secrets

pytestmark = pytest.mark.tools

SECRETS = secrets.generate()


@pytest.fixture(scope="module")
def services():
    return compose.services(SECRETS)


def test_it_has_no_secret_of_its_own():
    for name in SECRETS:
        with pytest.raises(ValueError, match=name):
            compose.services({other: value for other, value in SECRETS.items() if other != name})


def test_every_service_that_stays_up_has_a_health_check(services):
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]


def test_ports_are_on_loopback(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {
        "127.0.0.1"
    }


def test_a_worker_scales_out_and_cannot_reach_the_database(services):
    worker = services["worker"]
    assert not worker.keys() & {"ports", "container_name", "hostname"}
    assert not worker["networks"].keys() & services["postgres"]["networks"].keys()
    for secret in ("postgres", SECRETS["POSTGRES_PASSWORD"], SECRETS["FERNET_KEY"], SECRETS["JWT_SECRET"]):
        assert secret not in str(worker)


def test_the_vendor_needs_only_python_and_can_be_taken_down(services):
    _, *module, _, _, _, _ = services["vendor"]["command"]
    command = [sys.executable, "-S", *module, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=compose.FILE.parent) as vendor:
        try:
            with httpx.Client(
                base_url=vendor.stdout.readline().strip(), trust_env=False, timeout=120
            ) as http:
                statuses = [
                    http.post(path).status_code for path in ("/", "/down", "/health", "/up", "/health")
                ]
        finally:
            vendor.terminate()
    assert statuses == [200, 200, 503, 200, 200]
