"""How to reach Kafka and Elasticsearch, and how the services run."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode

from .section import Section

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
_BROKER = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?")


def reveal(given: SecretStr | None, file: Path | None) -> str | None:
    """A secret's text. Its file wins, and the line end that editors add is no part of it."""
    if file:
        return file.read_text("utf-8-sig").rstrip("\r\n")
    return given.get_secret_value() if given else None


def server_url(url: str, port: int) -> str:
    """The url without its last slash. `port` is for the example in the error."""
    if "@" in url:
        raise ValueError("give credentials as elasticsearch.username and password, not in the url")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"expected a url such as https://host:{port}")
    if parts.query or parts.fragment or "/app/" in f"{parts.path}/":
        raise ValueError("give the url without a page: all that comes before /app/, ? or #")
    return url.rstrip("/")


def require_https(url: str | None, *certificates: Path | None) -> None:
    """Whoever names a certificate expects TLS, and must not get their login sent in the clear."""
    if url and urlsplit(url).scheme != "https" and any(certificates):
        raise ValueError("a certificate is given, but url is not https; change one of them")


class Credentials(Section):
    username: str | None = None
    """Who to log in as."""
    password: SecretStr | None = None
    """That user's password."""
    password_file: FilePath | None = None
    """A file that holds the password."""
    ca_file: FilePath | None = None
    """The certificate authorities to trust, as PEM, instead of the system's."""
    certificate_file: FilePath | None = None
    """Our certificate for mutual TLS, as PEM."""
    key_file: FilePath | None = None
    """That certificate's private key, as unencrypted PEM."""

    @model_validator(mode="after")
    def _come_in_pairs(self) -> Self:
        if bool(self.username) != bool(self.password or self.password_file):
            raise ValueError("username needs password or password_file, and they need it")
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("certificate_file and key_file need each other")
        return self


class KafkaSettings(Credentials):
    bootstrap_servers: str = Field(default="localhost:9092", pattern=r"^[^/@]+$")
    """Brokers, as `host:port` separated by commas."""
    tls: bool = False
    """Connect over verified TLS. `ca_file` and `certificate_file` imply it."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    """How `username` logs in."""
    topic_prefix: TopicName = "cpsnet"
    """Starts the names of our topics and consumer groups."""
    replication_factor: int | None = Field(default=None, ge=1)
    """For the topics that `cpsnet setup` creates; by default 3, or every broker if fewer."""
    retention_hours: int = Field(default=72, ge=1)
    """How long our topics keep messages, and so a service may be away. `setup` applies it."""
    session_timeout_s: float = Field(default=30, ge=1, le=300)
    """How long a dead worker keeps its partitions. Brokers refuse less than 6 by default."""

    @field_validator("bootstrap_servers")
    @classmethod
    def _suit_both_clients(cls, servers: str) -> str:
        listed = [each for word in servers.split(",") if (each := word.strip())]
        if not listed or not all(map(_BROKER.fullmatch, listed)):
            raise ValueError("expected host:port, or several with commas between them")
        return ",".join(each if re.search(r":\d+$", each) else f"{each}:9092" for each in listed)


class ElasticsearchSettings(Credentials):
    url: str = "http://localhost:9200"
    """The search server. An `https` one is verified."""
    api_key: SecretStr | None = None
    """An API key in its encoded form, instead of a username."""
    api_key_file: FilePath | None = None
    """A file that holds the API key."""
    index_prefix: str = Field(default="cpsnet", pattern=r"^[a-z0-9][a-z0-9._-]{0,99}$")
    """Starts the names of our indices and templates."""

    @field_validator("url")
    @classmethod
    def _is_a_plain_url(cls, url: str) -> str:
        return server_url(url, 9200)

    @model_validator(mode="after")
    def _certificates_are_used(self) -> Self:
        require_https(self.url, self.ca_file, self.certificate_file)
        return self


class FilebeatSettings(Section):
    topics: Annotated[tuple[TopicName, ...], NoDecode] = ("filebeat",)
    """The topics that Filebeat writes to; in a variable, separated by commas."""

    @field_validator("topics", mode="before")
    @classmethod
    def _split(cls, topics: object) -> object:
        if isinstance(topics, str):
            return [name for word in topics.split(",") if (name := word.strip(' []"'))]
        return topics


class ServiceSettings(Section):
    feed_silence_s: float = Field(default=60, ge=1)
    """How long an input may be silent before its feed counts as down."""
    checkpoint_interval_s: float = Field(default=15, gt=0)
    """How often state is saved, and so how much work a crash repeats."""
    stall_s: float = Field(default=180, ge=1)
    """How long a worker may make no progress before it fails its liveness probe."""
    host: str = "127.0.0.1"
    """Where `/metrics`, `/livez` and `/readyz` listen."""
    port: int = Field(default=0, ge=0, le=65535)
    """Their port. Zero takes a free one, which the log names."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is logged."""
    log_format: Literal["auto", "json", "text"] = "auto"
    """`auto` is text on a terminal and JSON lines elsewhere."""
