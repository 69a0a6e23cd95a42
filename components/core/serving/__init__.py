"""Exported models: their versions, and labelling photos with one."""
