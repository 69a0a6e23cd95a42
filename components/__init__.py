"""The work of each step, and what the steps share. Nothing here knows of Airflow or the CLI."""
