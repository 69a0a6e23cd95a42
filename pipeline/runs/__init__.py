"""A run: its facts, outputs and results, what it starts from, and looking up and cleaning runs."""
