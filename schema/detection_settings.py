"""What counts as an incident. Every span of time here is event time, never the wall clock's."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from typing import Self

from pydantic import AwareDatetime, Field, field_validator, model_validator

from .classes import ATTACKS, UNKNOWN
from .documents import IncidentKind
from .limits import SECOND_NS, WINDOW_S
from .section import Section
from .windows import Device


class Suppression(Section):
    """Keeps incidents that fit all of its conditions from opening. Diagnoses are still written."""

    until: AwareDatetime
    """When it expires, with a zone: `2027-03-01T06:00:00Z`."""
    start: AwareDatetime | None = None
    """When it begins."""
    reason: str = ""
    """For the people who read the settings."""
    site: str | None = None
    """The site that it applies to; all of them by default."""
    devices: tuple[str, ...] = ()
    """Names (with `*` and `?`), addresses or CIDR ranges. Every target must be among them."""
    sources: tuple[str, ...] = ()
    """The same for the incident's sources, such as an authorised scanner."""
    kinds: tuple[IncidentKind, ...] = ()
    """Kinds of incident."""
    families: tuple[str, ...] = ()
    """Families of attack."""

    @field_validator("families")
    @classmethod
    def _families_exist(cls, families: tuple[str, ...]) -> tuple[str, ...]:
        if not set(families) <= {*ATTACKS, UNKNOWN}:
            raise ValueError(f"the families are {', '.join(ATTACKS)} and {UNKNOWN}")
        return families

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.start and self.start >= self.until:
            raise ValueError("`until` must be later than `start`")
        return self

    def in_force(self, site: str, time_ns: int) -> bool:
        time_s = time_ns / SECOND_NS
        begun = self.start is None or self.start.timestamp() < time_s + WINDOW_S
        return self.site in (None, site) and begun and time_s < self.until.timestamp()

    def covers(
        self, kind: str, family: str, targets: Collection[Device], sources: Collection[Device]
    ) -> bool:
        return (
            (not self.kinds or kind in self.kinds)
            and (not self.families or family in self.families)
            and _all_match(targets, self.devices)
            and _all_match(sources, self.sources)
        )


class Maintenance(Suppression):
    """Planned work: a suppression that must say when it starts."""

    start: AwareDatetime  # pyright: ignore
    """When the work begins."""


class DetectionSettings(Section):
    attack_probability: float = Field(default=0.5, gt=0, lt=1)
    """The least probability of an attack, by the model, for an `attack` verdict."""
    warm_up_s: int = Field(default=180, ge=WINDOW_S)
    """How long a device is watched before its packet counts can give an `anomaly` verdict."""
    sensor_trust_s: int = Field(default=86_400, ge=0)
    """How long a sensor is watched before any value out of its range can open an incident."""
    close_after_s: int = Field(default=30, ge=WINDOW_S)
    """How long an incident must be quiet to close."""
    reopen_within_s: int = Field(default=300, ge=0)
    """Trouble that returns this soon reopens its incident, instead of opening another."""
    new_normal_after_s: int = Field(default=3_600, ge=WINDOW_S)
    """How long an anomaly must hold steady to be closed and learned. Attacks never are."""
    suppressions: tuple[Suppression, ...] = ()
    """Known causes that should open no incident."""
    maintenance: tuple[Maintenance, ...] = ()
    """Spans of planned work, in which no incident opens."""


def _all_match(devices: Collection[Device], patterns: Collection[str]) -> bool:
    return not patterns or (bool(devices) and all(_matches(each, patterns) for each in devices))


def _matches(device: Device, patterns: Iterable[str]) -> bool:
    for pattern in patterns:
        if pattern == device.name or fnmatchcase(device.name, pattern):
            return True
        if device.mac and pattern.lower().replace("-", ":") == device.mac:
            return True
        try:
            if ip_address(device.ip) in ip_network(pattern, strict=False):
                return True
        except ValueError:
            continue  # the pattern is a name, or the device has no address
    return False
