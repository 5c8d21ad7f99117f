"""The Dags behind docs/operators.md, for virtualenvs."""

import os
import tempfile
from zipfile import ZipFile

from airflow.providers.standard.operators.python import PythonVirtualenvOperator
from guarding import both_ways


def in_virtualenv(url):
    import importlib.util
    from urllib.request import urlopen

    return [urlopen(url).read().decode(), importlib.util.find_spec("airflow") is None]


def offline(context):
    """Airflow has uv seed a virtualenv with these packages. Empty ones need no network, and no time."""
    wheels = tempfile.mkdtemp(dir=os.environ["AIRFLOW_HOME"])
    for name in ("pip", "setuptools", "wheel"):
        with ZipFile(f"{wheels}/{name}-0-py3-none-any.whl", "w") as wheel:
            wheel.writestr(
                f"{name}-0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n"
            )
            wheel.writestr(f"{name}-0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-0.dist-info/RECORD", "")
    os.environ.update(UV_FIND_LINKS=wheels, UV_OFFLINE="1", UV_NO_CACHE="1", UV_NO_CONFIG="1")


for _, guard in both_ways("table_virtualenv"):
    guard(PythonVirtualenvOperator)(
        task_id="virtualenv",
        python_callable=in_virtualenv,
        op_args=["{{ dag_run.conf.url }}/virtualenv"],
        system_site_packages=False,
        expect_airflow=False,
        pre_execute=offline,
    )
