"""Digests of the frames that a model was fitted to, so that it can tell when it is scored on them."""

import hashlib
from collections.abc import Iterable

import numpy as np

# Of more frames, those with the least digests stand for all.
_MOST = 4096


def digests(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Of blocks (n, t, *space, c) in physical units. A frame that is empty or even tells nothing."""
    found = [
        hashlib.blake2b(np.ascontiguousarray(frame, np.float32).data, digest_size=7).hexdigest()
        for block in blocks
        for run in block
        for frame in run
        if np.fmax.reduce(frame, None) > np.fmin.reduce(frame, None)
    ]
    return np.array([int(own, 16) for own in found], np.int64)


def remembered(*each: np.ndarray) -> np.ndarray:
    return np.unique(np.concatenate(each))[:_MOST]


def share_seen(seen: np.ndarray, asked: np.ndarray) -> float:
    telling = asked[asked <= seen.max()] if len(seen) == _MOST else asked
    return float(np.isin(telling, seen).mean()) if telling.size else 0.0
