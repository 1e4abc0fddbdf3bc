"""A loopback proxy before the search server, which adds TLS, a login, or faults."""

import http.client
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit


def pass_on(body, forward):
    return forward(body)


class Proxy(ThreadingHTTPServer):
    """`on_bulk(body, forward)` gives a bulk write's status and answer, or None to hang up."""

    def __init__(self, url, certificates=None, logins=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.logins, self.on_bulk = urlsplit(url).netloc, logins, pass_on
        self.url = f"http{'s' if certificates else ''}://127.0.0.1:{self.server_port}"
        if certificates:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(certificates.server, certificates.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients are killed, and refuse our certificate, on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.server.logins and self.headers.get("authorization") not in self.server.logins:
            answer = 401, b"{}"
        else:
            answer = (self.server.on_bulk if "_bulk" in self.path else pass_on)(body, self._forward)
        if answer:
            self.send_response(answer[0])
            self.send_header("content-length", str(len(answer[1])))
            self.end_headers()
            self.wfile.write(answer[1])

    do_GET = do_PUT = do_POST = handle_any

    def _forward(self, body):
        server = http.client.HTTPConnection(self.server.target, timeout=120)
        server.request(
            self.command, self.path, body, {"content-type": self.headers["content-type"]}
        )
        with server.getresponse() as answer:
            return answer.status, answer.read()

    def log_message(self, *_):
        pass
