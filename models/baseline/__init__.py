"""What is usual for each device of a site, learned there without labels."""

from .conduct import ConductBaseline
from .sensors import Oddity, SensorBaseline
from .slots import Slots
from .talkers import TalkerBaseline
from .traffic import TrafficBaseline

__all__ = [
    "ConductBaseline",
    "Oddity",
    "SensorBaseline",
    "Slots",
    "TalkerBaseline",
    "TrafficBaseline",
]
