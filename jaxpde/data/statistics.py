"""Each channel's range and moments, and where values are missing, gathered block by block."""

import numpy as np

from jaxpde.data.lazy import Values, blocks


class Statistics:
    """Of the finite values. `moves` is whether any of them changes from one frame to the next."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self._squares = np.zeros((3, shape[-1]))
        self.least, self.most = np.full(shape[-1], np.inf), np.full(shape[-1], -np.inf)
        self.always_missing, self.ever_missing = np.ones(shape[2:], bool), np.zeros(shape[2:], bool)
        self.missing = self.infinite = 0
        self.empty_frames: list[tuple[int, int]] = []
        self.first_infinite: tuple[int, int] | None = None
        self.moves = False
        self._last_frame = np.zeros(())

    @classmethod
    def of(cls, values: Values) -> "Statistics":
        statistics = cls(values.shape)
        for block in blocks(values):
            statistics.add(*block)
        return statistics

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self._squares / np.maximum(self.count, 1))

    def add(self, first_run: int, first_frame: int, block: np.ndarray) -> None:
        finite = np.isfinite(block)
        whole = finite.all()
        if whole:
            self.always_missing[...] = False
        else:
            self._add_gaps(np.array([first_run, first_frame]), block)
        if not self.moves:
            series = np.concatenate([self._last_frame, block], axis=1) if first_frame else block
            self.moves = bool((np.fmax.reduce(series, axis=1) > np.fmin.reduce(series, axis=1)).any())
            self._last_frame = block[:, -1:].copy()
        for channel in range(block.shape[-1]):
            self._add_moments(
                channel, block[..., channel] if whole else block[..., channel][finite[..., channel]]
            )

    def _add_gaps(self, origin: np.ndarray, block: np.ndarray) -> None:
        def frames(where: np.ndarray) -> list[tuple[int, int]]:
            return list(map(tuple, (np.argwhere(where) + origin).tolist()))

        missing, infinite, cells = np.isnan(block), np.isinf(block), tuple(range(2, block.ndim))
        self.missing += int(missing.sum())
        self.infinite += int(infinite.sum())
        self.always_missing &= missing.all(axis=(0, 1))
        self.ever_missing |= missing.any(axis=(0, 1))
        self.empty_frames += frames(missing.all(cells))
        self.first_infinite = self.first_infinite or next(iter(frames(infinite.any(cells))), None)

    def _add_moments(self, channel: int, values: np.ndarray) -> None:
        """Chan's update, which loses no digits to a large offset."""
        if not values.size:
            return
        least, most, before = values.min(), values.max(), self.count[channel]
        mean, variance = (values.mean(dtype=float), values.var(dtype=float)) if least < most else (least, 0)
        shift, share = mean - self.mean[channel], values.size / (before + values.size)
        self.count[channel] += values.size
        self.mean[channel] += shift * share
        self._squares[channel] += variance * values.size + shift**2 * before * share
        self.least[channel], self.most[channel] = (
            min(self.least[channel], least),
            max(self.most[channel], most),
        )
