"""From windows to diagnoses and incidents, with no I/O and no clock.

`histories` feeds the model. `verdicts` weighs its answer against the baselines and yields
findings. `attribution` says who is behind each (`senders`, for a table), `testimony` makes them
agree, and `watchman` adds those about the site itself. `casebook` folds findings into `cases`,
which `documents` writes up.
"""

from .diagnoser import Diagnoser, diagnose, scan_documents

__all__ = ["Diagnoser", "diagnose", "scan_documents"]
