"""Stores documents in Elasticsearch 8 or 9, or OpenSearch.

The top-level client refuses all servers but one version of one of them, so this speaks plain
JSON through that client's transport layer.
"""

import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson
from elastic_transport import HttpHeaders, NodeConfig, TlsError, TransportError, Urllib3HttpNode

from ..schema.documents import Document, date_text, index_templates
from ..schema.errors import ServerError
from ..schema.server_settings import ElasticsearchSettings, reveal
from .tls import tls_context

BULK_BYTES = 4 << 20
_OUR_PREFIX = "cpsnet"
_CONTACT_TIMEOUT_S, _TIMEOUT_S = 10, 60
_BULK = "/_bulk?filter_path=errors,items.*.status,items.*.error.type,items.*.error.reason"

# Only a fault of the document itself is final. A full, closed or read-only index also gives 4xx.
_FINAL_ERRORS = (
    "document_parsing_exception",
    "mapper_parsing_exception",
    "strict_dynamic_mapping_exception",
    "invalid_index_name_exception",
    "action_request_validation_exception",
)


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
        self._name = f"the search server at {settings.url}"
        url = urlsplit(settings.url)
        secure = url.scheme == "https"
        self._node = Urllib3HttpNode(
            NodeConfig(
                url.scheme,
                url.hostname or "",
                url.port or (443 if secure else 80),
                url.path,
                headers=authorization(settings),
                ssl_context=tls_context(settings) if secure else None,
            )
        )
        self._request("GET", "/", timeout_s=_CONTACT_TIMEOUT_S)

    def index_name(self, name: str) -> str:
        return index_name(self._prefix, name)

    def call(self, method: str, path: str, body: object = None) -> Any:
        """The JSON answer to a request that must succeed."""
        status, answer = self._request(method, path, None if body is None else orjson.dumps(body))
        if status >= 300 or answer is None:
            raise ServerError(self._refusal(f"{method} {path}", status, answer))
        return answer

    def put_templates(self) -> list[str]:
        """Says which it installed. A newer release's are left alone."""
        changes = []
        for name, template in index_templates().items():
            name = self.index_name(name)
            if (self._template_version(name) or 0) <= template["version"]:
                patterns = [self.index_name(pattern) for pattern in template["index_patterns"]]
                self.call(
                    "PUT", f"/_index_template/{name}", template | {"index_patterns": patterns}
                )
                changes.append(f"installed template {name}")
        return changes

    def require_templates(self) -> None:
        """Without them, the first document would fix the wrong types for a whole day."""
        for name, template in index_templates().items():
            version = self._template_version(name := self.index_name(name))
            if version is not None and version < template["version"]:
                raise ServerError(
                    f"{self._name} has no current template {name}; run `cpsnet setup`"
                )

    def write(self, documents: Sequence[Document]) -> Written:
        """One attempt at each, in order. It is safe to repeat: ids and versions are ours."""
        rejected: list[tuple[Document, str]] = []
        start = 0
        while start < len(documents):
            end, size = start, 0
            while end < len(documents) and size < BULK_BYTES:
                size += len(documents[end].source)
                end += 1
            written = self._bulk(documents[start:end])
            rejected += written.rejected
            if written.deferred:
                return Written([*written.deferred, *documents[end:]], rejected, written.trouble)
            start = end
        return Written([], rejected)

    def _bulk(self, documents: Sequence[Document]) -> Written:
        try:
            status, answer = self._request("POST", _BULK, self._lines(documents), "x-ndjson")
        except ServerError as error:
            return Written(list(documents), [], str(error))
        if status == 413 or _is_final(_error_of(answer)):
            if len(documents) == 1:
                return Written([], [(documents[0], self._refusal("it", status, answer))])
            half = len(documents) // 2
            first, second = self._bulk(documents[:half]), self._bulk(documents[half:])
            return Written(
                first.deferred + second.deferred,
                first.rejected + second.rejected,
                first.trouble or second.trouble,
            )
        if status != 200 or len((answer or {}).get("items", ())) != len(documents):
            return Written(list(documents), [], self._refusal("a bulk write", status, answer))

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

    def _lines(self, documents: Sequence[Document]) -> bytes:
        # Detection rules go by arrival. Quotes in JSON strings are escaped, so this is the key.
        key = b'"event":{'
        stamped = key + b'"ingested":"%s",' % date_text(time.time_ns()).encode()
        lines = []
        for document in documents:
            action: dict[str, Any] = {"_index": self.index_name(document.index), "_id": document.id}
            if document.version is not None:
                action |= {"version": document.version, "version_type": "external"}
            lines += orjson.dumps({"index": action}), document.source.replace(key, stamped, 1)
        return b"\n".join([*lines, b""])

    def _template_version(self, name: str) -> int | None:
        """Zero where there is no such template, and None where we may not look."""
        status, answer = self._request("GET", f"/_index_template/{name}")
        if status in (403, 404):
            return None if status == 403 else 0
        if status != 200 or "index_templates" not in (answer or {}):
            raise ServerError(self._refusal(f"a look at the template {name}", status, answer))
        return answer["index_templates"][0]["index_template"].get("version", 0)

    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        media: str = "json",
        timeout_s: float = _TIMEOUT_S,
    ) -> tuple[int, Any]:
        """The status, and the answer if it is a JSON object."""
        headers = HttpHeaders(
            {"content-type": f"application/{media}", "accept": "application/json"}
        )
        try:
            meta, text = self._node.perform_request(method, path, body, headers, timeout_s)
        except TlsError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error.message):
                raise ServerError(
                    f"{self._name} has a certificate that is untrusted or names another host; "
                    "set elasticsearch.ca_file to the authority that signed it"
                ) from error
            raise ServerError(
                f"{self._name} broke off TLS; check whether it expects http, "
                "or elasticsearch.certificate_file"
            ) from error
        except TransportError as error:
            raise ServerError(
                f"{self._name} does not answer; start it, or set CPSNET_ELASTICSEARCH__URL "
                "(Elasticsearch expects https by default)"
            ) from error
        if meta.status == 401:
            raise ServerError(
                f"{self._name} refused our login; "
                "check elasticsearch.username and password, or elasticsearch.api_key"
            )
        try:
            answer = orjson.loads(text)
        except orjson.JSONDecodeError:
            answer = None
        return meta.status, answer if isinstance(answer, dict) else None

    def _refusal(self, what: str, status: int, answer: Any) -> str:
        error = _error_of(answer)
        why = f"{error.get('type')}: {error.get('reason')}"[:500] if error else "no reason given"
        return f"{self._name} refused {what} with status {status} ({why})"


def _error_of(answer: Any) -> dict[str, Any]:
    error = (answer or {}).get("error")
    return error if isinstance(error, dict) else {}


def _is_final(error: dict[str, Any]) -> bool:
    return error.get("type") in _FINAL_ERRORS or "immense term" in str(error.get("reason"))


def authorization(settings: ElasticsearchSettings) -> dict[str, str]:
    if key := reveal(settings.api_key, settings.api_key_file):
        return {"authorization": f"ApiKey {''.join(key.split())}"}
    if settings.username:
        login = f"{settings.username}:{reveal(settings.password, settings.password_file)}"
        return {"authorization": f"Basic {b64encode(login.encode()).decode()}"}
    return {}
