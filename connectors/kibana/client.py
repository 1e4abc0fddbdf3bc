"""Loads our views into Kibana 8.15 or later."""

from typing import Any

import orjson
import urllib3
from urllib3.exceptions import HTTPError, SSLError

from ...schema.errors import ServerError
from ...schema.server_settings import Credentials
from ...schema.settings import Settings
from ..elasticsearch import authorization
from ..tls import tls_context
from .lens import Json
from .rule import detection_rule
from .saved_objects import ndjson, saved_objects

_TIMEOUT = urllib3.Timeout(connect=10, read=120)
_CONFLICT = 409


class Kibana:
    def __init__(self, settings: Settings) -> None:
        self._url, self._prefix = settings.kibana.url, settings.elasticsearch.index_prefix
        self._name = f"Kibana at {self._url}"
        self._headers = authorization(settings.elasticsearch) | {"kbn-xsrf": "cpsnet"}
        trust = tls_context(Credentials(ca_file=settings.kibana.ca_file))
        # No retries also means no redirects, which would take our login elsewhere.
        self._pool = urllib3.PoolManager(ssl_context=trust, retries=False, timeout=_TIMEOUT)

    def load_views(self) -> str:
        objects = saved_objects(self._prefix)
        fix = "it needs 8.15 or later, and our user the right to manage saved objects"
        self._import("/api/saved_objects/_import?overwrite=true", objects, "our views", fix)
        return f"loaded {len(objects)} objects into Kibana"

    def load_rule(self) -> str:
        """One that exists is kept, with the actions and exceptions that people have added."""
        fix = "let our user manage Security's rules, or set kibana.detection_rule to false"
        path, rule = "/api/detection_engine/rules/_import", detection_rule(self._prefix)
        created = self._import(path, [rule], "our detection rule", fix)
        return f"{'created' if created else 'kept'} the detection rule"

    def require_views(self) -> None:
        wanted = [{"type": each["type"], "id": each["id"]} for each in saved_objects(self._prefix)]
        answer = self._post("/api/saved_objects/_export", json={"objects": wanted})
        if answer.status == 400:
            raise ServerError(f"{self._name} lacks some of our views; run `cpsnet setup`")
        if answer.status != 200:
            fix = "let our user read saved objects"
            raise self._refusal("a look at our views", _reason(answer), fix)
        if b'"exportedCount"' not in answer.data:
            raise self._stranger()

    def _import(self, path: str, objects: list[Json], what: str, fix: str) -> bool:
        """Says whether all were taken; False if some were there already."""
        file = "cpsnet.ndjson", ndjson(objects), "application/ndjson"
        answer = self._post(path, fields={"file": file})
        result = _json(answer)
        if answer.status != 200:
            raise self._refusal(what, _reason(answer), fix)
        if "success" not in result:
            raise self._stranger()
        # A failed import has status 200 too.
        errors = [each.get("error", {}) for each in result.get("errors", ())]
        faults = [error for error in errors if error.get("status_code") != _CONFLICT]
        if faults or not (result["success"] or errors):
            fault = faults[0] if faults else {}
            raise self._refusal(what, fault.get("message") or fault.get("type", "no reason"), fix)
        return not errors

    def _post(self, path: str, **body: Any) -> urllib3.BaseHTTPResponse:
        try:
            answer = self._pool.request("POST", f"{self._url}{path}", headers=self._headers, **body)
        except SSLError as error:
            raise ServerError(
                f"{self._name} has a certificate that is untrusted or names another host, or "
                "expects http; set kibana.ca_file to the authority that signed it"
            ) from error
        except HTTPError as error:
            raise ServerError(
                f"{self._name} does not answer; start it, or correct kibana.url"
            ) from error
        if answer.status == 401:
            raise ServerError(
                f"{self._name} refused our login; "
                "check elasticsearch.username and password, or elasticsearch.api_key"
            )
        if answer.status in (502, 503, 504):
            raise ServerError(f"{self._name} is not ready; try again once it has started")
        if 300 <= answer.status < 400 or (answer.status == 404 and "saved_objects" in path):
            raise self._stranger()
        return answer

    def _refusal(self, what: str, reason: str, fix: str) -> ServerError:
        return ServerError(f"{self._name} refused {what} ({' '.join(reason.split())[:300]}); {fix}")

    def _stranger(self) -> ServerError:
        return ServerError(
            f"{self._url} does not answer as Kibana does; "
            "set kibana.url to all that comes before /app/ in a browser"
        )


def _json(answer: urllib3.BaseHTTPResponse) -> Json:
    try:
        parsed = orjson.loads(answer.data)
    except orjson.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _reason(answer: urllib3.BaseHTTPResponse) -> str:
    return f"status {answer.status}: {_json(answer).get('message', 'no reason given')}"
