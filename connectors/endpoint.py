"""HTTP to the search server and to Kibana, which share one login."""

from base64 import b64encode
from typing import Any, Literal, NamedTuple

import orjson
import urllib3
from urllib3.exceptions import HTTPError, ReadTimeoutError, SSLError

from ..schema.errors import ServerError
from ..schema.server_settings import Credentials, ElasticsearchSettings, reveal
from .tls import tls_context

_CONNECT_S = 10


class Answer(NamedTuple):
    status: int
    data: bytes

    def json(self) -> dict[str, Any] | None:
        """None unless it is a JSON object: proxies answer with pages."""
        try:
            parsed = orjson.loads(self.data)
        except orjson.JSONDecodeError:
            return None
        return parsed if isinstance(parsed, dict) else None


class Endpoint:
    """It never retries, and never follows a redirect, which would take our login elsewhere."""

    def __init__(
        self,
        section: Literal["elasticsearch", "kibana"],
        url: str,
        tls: Credentials,
        login: ElasticsearchSettings,
    ) -> None:
        self._section, self._url, self._login = section, url, _authorization(login)
        self._product = "Kibana" if section == "kibana" else "the search server"
        self.name = f"{self._product} at {url}"
        self._pool = urllib3.PoolManager(ssl_context=tls_context(tls), retries=False)

    def request(
        self, method: str, path: str, headers: dict[str, str], wait_s: float, **content: Any
    ) -> Answer:
        """`content` is urllib3's `body`, `json` or `fields`."""
        try:
            answer = self._pool.request(
                method,
                self._url + path,
                headers=self._login | headers,
                timeout=urllib3.Timeout(connect=_CONNECT_S, read=wait_s),
                redirect=False,
                **content,
            )
        except HTTPError as error:
            raise ServerError(f"{self.name} {self._trouble(error)}") from error
        if answer.status == 401:
            raise ServerError(
                f"{self.name} refused our login; "
                "check elasticsearch.username and password, or elasticsearch.api_key"
            )
        if 300 <= answer.status < 400:
            raise self.stranger()
        return Answer(answer.status, answer.data)

    def stranger(self) -> ServerError:
        return ServerError(
            f"{self._url} does not answer as {self._product} does; "
            f"correct {self._section}.url, with any path that a proxy adds"
        )

    def _trouble(self, error: HTTPError) -> str:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return (
                "has a certificate that is untrusted or names another host; "
                f"set {self._section}.ca_file to the authority that signed it"
            )
        if isinstance(error, SSLError):
            return "broke off TLS; check whether it expects http, or a client certificate"
        if isinstance(error, ReadTimeoutError):
            return "does not answer in time; check its health and load"
        return (
            f"does not answer; start it, or set CPSNET_{self._section.upper()}__URL "
            "(with https, if it expects that)"
        )


def _authorization(settings: ElasticsearchSettings) -> dict[str, str]:
    if key := reveal(settings.api_key, settings.api_key_file):
        return {"authorization": f"ApiKey {''.join(key.split())}"}
    if settings.username:
        login = f"{settings.username}:{reveal(settings.password, settings.password_file)}"
        return {"authorization": f"Basic {b64encode(login.encode()).decode()}"}
    return {}
