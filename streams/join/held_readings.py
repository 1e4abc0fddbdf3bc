"""Readings that wait for their window to be sealed."""

import numpy as np
from msgspec import Struct

from ...schema.readings import Readings
from ...schema.tally import Reason, Tally

MOST_ROWS_PER_WINDOW = 1 << 19
_MOST_PARTS = 256


class HeldReadings(Struct):
    windows: dict[int, list[Readings]] = {}
    rows: int = 0

    def hold(
        self, readings: Readings, windows: np.ndarray, accepted: np.ndarray, tally: Tally
    ) -> list[int]:
        """Files the accepted rows, and returns the windows that they are in."""
        places = np.flatnonzero(accepted)
        places = places[np.argsort(windows[places], kind="stable")]
        touched, starts = np.unique(windows[places], return_index=True)
        for window, chosen in zip(touched.tolist(), np.split(places, starts)[1:], strict=True):
            parts = self.windows.setdefault(window, [])
            room = MOST_ROWS_PER_WINDOW - sum(len(part.rows) for part in parts)
            tally.put_aside(
                Reason.OVERFLOW, int((readings.rows["position"][chosen[room:]] == 0).sum())
            )
            parts.append(readings.take(chosen[:room]))
            self.rows += len(parts[-1].rows)
            if len(parts) > _MOST_PARTS:
                parts[:] = [Readings.concatenate(parts)]
        return touched.tolist()

    def release(self, window: int) -> Readings:
        parts = self.windows.pop(window, None)
        readings = Readings.concatenate(parts) if parts else Readings()
        self.rows -= len(readings.rows)
        return readings
