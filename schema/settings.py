"""All settings. Flags win over `CPSNET_*` variables, which win over the TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from .detection_settings import DetectionSettings
from .errors import InputError
from .kibana_settings import KibanaSettings, RetentionSettings
from .messages import DEFAULT_SITE, ReadingsFrom
from .section import Section
from .server_settings import (
    ElasticsearchSettings,
    FilebeatSettings,
    KafkaSettings,
    ServiceSettings,
)

_KUBERNETES_VARIABLES = {"CPSNET_SERVICE_HOST", "CPSNET_SERVICE_PORT"}  # for a Service `cpsnet`


class Site(Section):
    name: str = Field(default=DEFAULT_SITE, min_length=1, max_length=100)
    """As in Filebeat's `fields.site` and the tap's `--site`."""
    devices: Path | None = None
    """The site's inventory, as CSV. Devices that it lacks are discovered."""
    readings_from: ReadingsFrom = "filebeat"
    """`packets` takes readings from the MQTT publishes that the tap sees."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CPSNET_",
        env_nested_delimiter="__",
        env_ignore_empty=True,  # as Compose and systemd pass one that is not set
        frozen=True,
        use_attribute_docstrings=True,
    )

    sites: tuple[Site, ...] = (Site(),)
    """A site's place in this list decides its partition, so only append."""
    model: Path | None = None
    """A model bundle to score with, instead of the shipped one."""
    kafka: KafkaSettings = KafkaSettings()
    elasticsearch: ElasticsearchSettings = ElasticsearchSettings()
    kibana: KibanaSettings = KibanaSettings()
    retention: RetentionSettings = RetentionSettings()
    filebeat: FilebeatSettings = FilebeatSettings()
    service: ServiceSettings = ServiceSettings()
    detection: DetectionSettings = DetectionSettings()

    def site(self, name: str | None) -> Site:
        """The first, if none is named. A scan or a replay may name one that is not listed."""
        listed = (each for each in self.sites if not name or each.name == name)
        return next(listed, None) or Site.model_construct(name=name)

    @field_validator("sites")
    @classmethod
    def _are_some_with_distinct_names(cls, sites: tuple[Site, ...]) -> tuple[Site, ...]:
        if not sites:
            raise ValueError("list at least one site")
        if len({site.name for site in sites}) < len(sites):
            raise ValueError("two sites have the same name")
        return sites

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """`load_settings` ranks the sources; `Settings(...)` alone is just its arguments."""
        return (init_settings,)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """`flags` are nested like the file, and a flag that is None was not given."""
    _refuse_near_misses()
    if config is None and os.environ.get("CPSNET_CONFIG"):
        config = Path(os.environ["CPSNET_CONFIG"])
    try:
        stored = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except ValueError as error:
        raise InputError(f"{config}: not a UTF-8 TOML file: {error}") from error
    try:
        return Settings(**_merged(_merged(stored, EnvSettingsSource(Settings)()), flags))
    except SettingsError as error:
        raise InputError(f"a CPSNET_* variable must hold JSON: {error}") from error
    except ValidationError as error:
        # Pydantic's own text quotes the value, which may be a secret.
        faults = (f"{'.'.join(map(str, e['loc']))}: {_clause(e['msg'])}" for e in error.errors())
        raise InputError(f"bad setting {'; '.join(faults)}") from None


def _clause(message: str) -> str:
    """Only the first letter changes case, since the rest may list the values to choose from."""
    return (message[:1].lower() + message[1:]).removeprefix("value error, ")


def _refuse_near_misses() -> None:
    """With an underscore too few, `CPSNET_KAFKA_TLS=true` would silently leave TLS off."""
    meant = {
        f"CPSNET_{section}_{name}".upper(): f"CPSNET_{section}__{name}".upper()
        for section, field in Settings.model_fields.items()
        if isinstance(field.default, Section)
        for name in type(field.default).model_fields
    }
    for variable in sorted(meant.keys() & os.environ.keys() - _KUBERNETES_VARIABLES):
        raise InputError(f"{variable} is no setting; write {meant[variable]}, with two underscores")


def _merged(weaker: dict[str, Any], stronger: dict[str, Any]) -> dict[str, Any]:
    merged = dict(weaker)
    for key, value in stronger.items():
        if isinstance(value, dict) and isinstance(merged.get(key, {}), dict):
            merged[key] = _merged(merged.get(key, {}), value)
        elif value is not None:
            merged[key] = value
    return merged
