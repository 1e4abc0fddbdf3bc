"""report.html: one file, with no script and nothing fetched."""

from .page import write_report
from .verdict_map import VerdictMap

__all__ = ["VerdictMap", "write_report"]
