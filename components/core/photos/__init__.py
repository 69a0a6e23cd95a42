"""Turning a file's bytes into the pixels that a model sees."""
