"""Frameworks, devices, processes, Beam, progress and errors."""
