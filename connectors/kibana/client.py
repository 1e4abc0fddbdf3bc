"""Loads our views into Kibana 8.15 or later."""

import re
from typing import Any

from ...schema.errors import ServerError
from ...schema.server_settings import Credentials
from ...schema.settings import Settings
from ..endpoint import Answer, Endpoint
from .lens import Json
from .rule import detection_rule
from .saved_objects import ndjson, saved_objects

_TIMEOUT_S = 120
_CONFLICT = 409


class Kibana:
    """Raises `ServerError` at once if the url names a space that does not exist."""

    def __init__(self, settings: Settings) -> None:
        url, trust = settings.kibana.url or "", Credentials(ca_file=settings.kibana.ca_file)
        self._endpoint = Endpoint("kibana", url, trust, settings.elasticsearch)
        self._name, self._prefix = self._endpoint.name, settings.elasticsearch.index_prefix
        # Kibana imports into a missing space without complaint, where nobody can look.
        space = re.search(r"/s/([^/]+)$", url)
        if space and self._request("GET", f"/api/spaces/space/{space[1]}").status == 404:
            raise ServerError(
                f"{self._name} has no space with the id {space[1]}; "
                "create it, or correct kibana.url"
            )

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
        answer = self._request("POST", "/api/saved_objects/_export", json={"objects": wanted})
        if answer.status == 400:
            raise ServerError(f"{self._name} lacks some of our views; run `cpsnet setup`")
        if answer.status != 200:
            fix = "let our user read saved objects"
            raise self._refusal("a look at our views", _reason(answer), fix)
        if b'"exportedCount"' not in answer.data:
            raise self._endpoint.stranger()

    def _import(self, path: str, objects: list[Json], what: str, fix: str) -> bool:
        """Says whether all were taken; False if some were there already."""
        file = "cpsnet.ndjson", ndjson(objects), "application/ndjson"
        answer = self._request("POST", path, fields={"file": file})
        result = answer.json() or {}
        if answer.status != 200:
            raise self._refusal(what, _reason(answer), fix)
        if "success" not in result:
            raise self._endpoint.stranger()
        # A failed import has status 200 too.
        errors = [each.get("error", {}) for each in result.get("errors", ())]
        faults = [error for error in errors if error.get("status_code") != _CONFLICT]
        if faults or not (result["success"] or errors):
            fault = faults[0] if faults else {}
            raise self._refusal(what, fault.get("message") or fault.get("type", "no reason"), fix)
        return not errors

    def _request(self, method: str, path: str, **content: Any) -> Answer:
        answer = self._endpoint.request(method, path, {"kbn-xsrf": "cpsnet"}, _TIMEOUT_S, **content)
        if answer.status in (502, 503, 504):
            raise ServerError(f"{self._name} is not ready; try again once it has started")
        if answer.status == 404 and "saved_objects" in path:
            raise self._endpoint.stranger()
        return answer

    def _refusal(self, what: str, reason: str, fix: str) -> ServerError:
        return ServerError(f"{self._name} refused {what} ({' '.join(reason.split())[:300]}); {fix}")


def _reason(answer: Answer) -> str:
    return f"status {answer.status}: {(answer.json() or {}).get('message', 'no reason given')}"
