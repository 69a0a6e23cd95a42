"""Connects a run to the steps that need more than a line in `steps.py`."""
