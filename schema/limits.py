"""The window grid, and every bound on input and state."""

SECOND_NS = 1_000_000_000
WINDOW_S = 10
WINDOW_NS = WINDOW_S * SECOND_NS
"""Window `i` covers `[i * WINDOW_NS, (i + 1) * WINDOW_NS)` of Unix time."""

HISTORY_WINDOWS = 128
"""What the model sees of a device, and the longest silence that is filled with empty windows."""

MAX_SKEW_S = 30
"""Between two clocks, before it is reported."""

MAX_RECORD_BYTES = 1 << 20
MAX_JSON_DEPTH = 32
MAX_VALUES_PER_READING = 64

MAX_DEVICES = 20_000
DEVICE_IDLE_WINDOWS = 7 * 24 * 3600 // WINDOW_S
MAX_NEWCOMERS = 256
"""With more unknown addresses or topics than this in a window, each must keep talking to count."""

MAX_LISTED_VALUES = 1_000
"""Distinct values per device and window that are listed and counted exactly."""
