"""What a plant does when nobody attacks it.

The ranges for sensors, plugs, cameras and network gear enclose what the first half of
DataSense's benign hour shows. Much here resembles an attack on purpose: pings, unanswered ARP,
knocks on closed ports, logins, uploads and reconnections are all part of a plant's day.
"""

from ..traffic import Traffic
from . import appliances, control, housekeeping, office, telemetry


def live(traffic: Traffic, polls_per_second: float) -> None:
    """Adds all benign traffic. Attacks come first, since they decide who is down and when."""
    housekeeping.keep_house(traffic)
    control.run_process(traffic, polls_per_second)
    appliances.run_appliances(traffic)
    office.do_office_work(traffic)
    telemetry.report_readings(traffic)
