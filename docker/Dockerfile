# Build from the repository's root, with --target airflow, beam-worker or trainer.
FROM python:3.13-slim-bookworm AS wheel
WORKDIR /source
COPY setup.py pyproject.toml README.md LICENSE constraints.txt ./
COPY components components
COPY pipeline pipeline
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel . && cp constraints.txt /wheel/

FROM python:3.13-slim-bookworm AS base
COPY --from=wheel /wheel /wheel
COPY docker/install /usr/local/bin/install-photomill
# The user owns the environment, because Beam installs a job's own packages into it.
RUN useradd --uid 1000 --create-home photomill && install -d -o photomill /opt/venv /data /data/serving /home/photomill/airflow
USER 1000
ENV PATH=/opt/venv/bin:$PATH HOME=/home/photomill
WORKDIR /home/photomill
RUN python -m venv /opt/venv && install-photomill hadoop,s3

FROM base AS airflow
RUN install-photomill airflow,dask,kubernetes,postgres
COPY dags/photomill_dags.py /opt/dags/
COPY docker/start-airflow /usr/local/bin/
ENV AIRFLOW_HOME=/home/photomill/airflow AIRFLOW__CORE__DAGS_FOLDER=/opt/dags AIRFLOW__CORE__LOAD_EXAMPLES=False
ENTRYPOINT ["start-airflow"]

FROM base AS beam-worker
RUN install-photomill dask
# Its version must be that of apache-beam in constraints.txt.
COPY --from=apache/beam_python3.13_sdk:2.79.0 /opt/apache/beam /opt/apache/beam
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]

# CUDA comes as Python packages, so the host needs only NVIDIA's driver and container toolkit.
FROM base AS trainer
ARG GPU_STACK="jax[cuda13]"
RUN install-photomill jax "$GPU_STACK"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["photomill"]
