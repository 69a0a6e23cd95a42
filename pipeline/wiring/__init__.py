"""Hands a run's settings and locations to the components."""
