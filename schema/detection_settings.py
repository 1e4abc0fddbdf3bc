"""What counts as an incident."""

from .section import Section


class DetectionSettings(Section):
    pass
