ARG AIRFLOW_VERSION=3.3.2
FROM apache/airflow:${AIRFLOW_VERSION}

COPY --chown=airflow:root . /tmp/airflow-blocked
# The pin keeps pip from changing the Airflow that the image has.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" /tmp/airflow-blocked
