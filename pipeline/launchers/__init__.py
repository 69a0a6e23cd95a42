"""Launchers start `photomill <step>` somewhere, show its log, return its exit status, and clean up."""
