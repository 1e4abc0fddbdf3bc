"""Stores documents in Elasticsearch 8 or 9, or OpenSearch.

Each official client refuses the other servers, so this speaks plain JSON over HTTP.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from ..schema.documents import Document, date_text, index_templates
from ..schema.errors import ServerError
from ..schema.server_settings import ElasticsearchSettings
from .endpoint import Endpoint

_BULK_BYTES = 4 << 20
_OUR_PREFIX = "cpsnet"
_CONTACT_TIMEOUT_S, _TIMEOUT_S = 10, 60
# By default the server waits for a missing shard as long as we do, and we would not hear why.
_BULK = "/_bulk?timeout=5s&filter_path=items.*.status,items.*.error.type,items.*.error.reason"

# Only a fault of the document itself is final. A full, closed or read-only index also gives 4xx.
_FINAL_ERRORS = (
    "document_parsing_exception",
    "mapper_parsing_exception",
    "strict_dynamic_mapping_exception",
    "invalid_index_name_exception",
    "action_request_validation_exception",
)


class ForbiddenError(ServerError):
    """Our login is good, but lacks a privilege."""


class _Entry(NamedTuple):
    document: Document
    lines: bytes  # of a bulk request


class Written(NamedTuple):
    """What became of some documents. Those that it does not list are stored."""

    deferred: list[Document]  # to be offered again
    rejected: list[tuple[Document, str]]  # for good, and why
    trouble: str | None = None  # why any were deferred


Store = Callable[[Sequence[Document]], Written]


def index_name(prefix: str, name: str) -> str:
    """One of our indices, templates or patterns under the configured prefix."""
    return prefix + name.removeprefix(_OUR_PREFIX)


class SearchServer:
    """Raises `ServerError` at once if the server is unreachable or refuses our login."""

    def __init__(self, settings: ElasticsearchSettings) -> None:
        self._prefix = settings.index_prefix
        self._endpoint = Endpoint("elasticsearch", settings.url, settings, settings)
        self._request("GET", "/", timeout_s=_CONTACT_TIMEOUT_S)

    def index_name(self, name: str) -> str:
        return index_name(self._prefix, name)

    def call(self, method: str, path: str, body: object = None) -> Any:
        """The JSON answer to a request that must succeed."""
        status, answer = self._request(method, path, None if body is None else orjson.dumps(body))
        return self._require_success(f"{method} {path}", status, answer)

    def put_templates(self) -> list[str]:
        """Says which it installed. A newer release's are left alone."""
        changes = []
        for name, template in index_templates().items():
            name = self.index_name(name)
            if self._template_version(name) <= template["version"]:
                patterns = [self.index_name(pattern) for pattern in template["index_patterns"]]
                self.call(
                    "PUT", f"/_index_template/{name}", template | {"index_patterns": patterns}
                )
                changes.append(f"installed template {name}")
        return changes

    def check_templates(self) -> None:
        """Without them, the first document would fix the wrong types for a whole day."""
        for name, template in index_templates().items():
            if self._template_version(name := self.index_name(name)) < template["version"]:
                raise ServerError(
                    f"{self._endpoint.name} has no current template {name}; run `cpsnet setup`"
                )

    def require_templates(self) -> None:
        """For a writer, whose login need not be allowed to look."""
        with suppress(ForbiddenError):
            self.check_templates()

    def write(self, documents: Sequence[Document]) -> Written:
        """One attempt at each, in order. It is safe to repeat: ids and versions are ours."""
        rejected: list[tuple[Document, str]] = []
        batch, size = [], 0
        for end, entry in enumerate(self._entries(documents), 1):
            batch.append(entry)
            size += len(entry.lines)
            if size < _BULK_BYTES and end < len(documents):
                continue
            written = self._bulk(batch)
            rejected += written.rejected
            if written.deferred:
                return Written([*written.deferred, *documents[end:]], rejected, written.trouble)
            batch, size = [], 0
        return Written([], rejected)

    def _bulk(self, entries: Sequence[_Entry]) -> Written:
        documents = [entry.document for entry in entries]
        body = b"".join(entry.lines for entry in entries)
        try:
            status, answer = self._request("POST", _BULK, body, "x-ndjson")
        except ServerError as error:
            return Written(documents, [], str(error))
        if status == 413 or _is_final(_error_of(answer)):
            if len(documents) == 1:
                return Written([], [(documents[0], self._refusal("it", status, answer))])
            half = len(documents) // 2
            first, second = self._bulk(entries[:half]), self._bulk(entries[half:])
            return Written(
                first.deferred + second.deferred,
                first.rejected + second.rejected,
                first.trouble or second.trouble,
            )
        if status != 200 or len((answer or {}).get("items", ())) != len(documents):
            return Written(documents, [], self._refusal("a bulk write", status, answer))

        deferred, rejected, trouble = [], [], None
        for document, item in zip(documents, answer["items"], strict=True):
            result = item["index"]
            if result["status"] < 300 or result["status"] == 409:  # 409: it has a newer version
                continue
            refusal = self._refusal(f"a write to {document.index}", result["status"], result)
            if _is_final(_error_of(result)):
                rejected.append((document, refusal))
            else:
                deferred.append(document)
                trouble = refusal
        return Written(deferred, rejected, trouble)

    def _entries(self, documents: Sequence[Document]) -> Iterator[_Entry]:
        """Adds `event.ingested`, by which the detection rule goes.

        Kibana pages through incidents by that time, and skips those that tie with the last of a
        page. So each incident gets a millisecond of its own.
        """
        arrived_ns = time.time_ns()
        now = date_text(arrived_ns)
        for document in documents:
            action: dict[str, Any] = {"_index": self.index_name(document.index), "_id": document.id}
            arrived = now
            if document.version is not None:
                action |= {"version": document.version, "version_type": "external"}
                arrived = date_text(arrived_ns := arrived_ns - 1_000_000)
            # Quotes in JSON strings are escaped, so only the key can match.
            stamped = b'"event":{"ingested":"%s",' % arrived.encode()
            source = document.source.replace(b'"event":{', stamped, 1)
            yield _Entry(document, b"%s\n%s\n" % (orjson.dumps({"index": action}), source))

    def _template_version(self, name: str) -> int:
        """Zero where there is no such template."""
        status, answer = self._request("GET", f"/_index_template/{name}")
        if status == 404:
            return 0
        self._require_success(f"a look at the template {name}", status, answer)
        if "index_templates" not in answer:
            raise self._endpoint.stranger()
        return answer["index_templates"][0]["index_template"].get("version", 0)

    def _require_success(self, what: str, status: int, answer: Any) -> Any:
        if status >= 300:
            raise (ForbiddenError if status == 403 else ServerError)(
                self._refusal(what, status, answer)
            )
        if answer is None:
            raise self._endpoint.stranger()
        return answer

    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        media: str = "json",
        timeout_s: float = _TIMEOUT_S,
    ) -> tuple[int, Any]:
        """The status, and the answer if it is a JSON object."""
        headers = {"content-type": f"application/{media}", "accept": "application/json"}
        answer = self._endpoint.request(method, path, headers, timeout_s, body=body)
        return answer.status, answer.json()

    def _refusal(self, what: str, status: int, answer: Any) -> str:
        error = _error_of(answer)
        why = f"{error.get('type')}: {error.get('reason')}"[:500] if error else "no reason given"
        return f"{self._endpoint.name} refused {what} with status {status} ({why})"


def _error_of(answer: Any) -> dict[str, Any]:
    error = (answer or {}).get("error")
    return error if isinstance(error, dict) else {}


def _is_final(error: dict[str, Any]) -> bool:
    return error.get("type") in _FINAL_ERRORS or "immense term" in str(error.get("reason"))
