"""Where results are looked at, and how long they are kept."""

from urllib.parse import urlsplit

from pydantic import Field, FilePath, field_validator

from .section import Section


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
        if not url:
            return None
        if "@" in url:
            raise ValueError("give credentials under elasticsearch, not in the url")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected a url such as https://host:5601")
        if parts.query or parts.fragment or "/app/" in f"{parts.path}/":
            raise ValueError("give the url without a page: all that comes before /app/")
        return url.rstrip("/")


class RetentionSettings(Section):
    diagnoses_days: int = Field(default=7, ge=1)
    """How long after its creation `cpsnet expire` deletes a daily index of diagnoses."""
    incidents_days: int = Field(default=400, ge=1)
    """The same for incidents."""
