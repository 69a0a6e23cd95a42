"""Photos' ids as an array of bytes, which is how NumPy files hold them."""

import numpy as np


def pack_ids(ids: list[str]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex("".join(ids)), np.uint8).reshape(-1, 32)


def unpack_ids(packed: np.ndarray) -> list[str]:
    return [row.tobytes().hex() for row in packed]
