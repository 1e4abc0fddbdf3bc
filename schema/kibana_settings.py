"""Where results are looked at, and how long they are kept."""

from typing import Self

from pydantic import Field, FilePath, field_validator, model_validator

from .section import Section
from .server_settings import require_https, server_url


class KibanaSettings(Section):
    url: str | None = None
    """Where `cpsnet setup` loads the views, with Elasticsearch's login. For a space: `…/s/NAME`."""
    public_url: str | None = None
    """Kibana as a browser reaches it, for links, if that is not `url`."""
    ca_file: FilePath | None = None
    """The certificate authorities to trust, as PEM, instead of the system's."""
    detection_rule: bool = True
    """Also load the rule that puts live incidents on Elastic Security's Alerts page."""

    @field_validator("url", "public_url")
    @classmethod
    def _is_a_base_url(cls, url: str | None) -> str | None:
        return server_url(url, 5601) if url else None

    @model_validator(mode="after")
    def _certificate_is_used(self) -> Self:
        require_https(self.url, self.ca_file)
        return self


class RetentionSettings(Section):
    diagnoses_days: int = Field(default=7, ge=1)
    """How long after its creation `cpsnet expire` deletes a daily index of diagnoses."""
    incidents_days: int = Field(default=400, ge=1)
    """The same for incidents."""
