"""Files on any store: their formats, checksums, keys and locks."""
