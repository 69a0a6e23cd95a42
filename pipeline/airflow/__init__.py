"""The DAG, the report tab, and a local Airflow to try them on. Only this package imports Airflow."""
