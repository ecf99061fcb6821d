"""An OpenAI-compatible embeddings server on loopback, with the toy's vectors and real servers' quirks."""

import base64
import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from support.embedders import Toy

KEY = "made-up-embedding-key"
TOKENS_PER_TEXT = 100


class EmbeddingServer:
    """`fault(request)` may return (status, body, headers) in place of the reply. `edit(reply)` may change the reply."""

    def __init__(self):
        self.requests = []
        self.fault = self.edit = lambda _: None
        self.base64 = True
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.answer, self._server.handle_error = self._answer, lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, *replies):
        """Give these answers first."""
        remaining = iter(replies)
        self.fault = lambda _: next(remaining, None)

    def _answer(self, request):
        self.requests.append(request)
        if not all(text.strip() for text in request.texts):
            return error(400, "'$.input' is invalid.")
        if fault := self.fault(request):
            return fault
        vectors = [Toy().vector(text) for text in request.texts]
        if self.base64 and request.body.get("encoding_format") == "base64":
            vectors = [base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() for vector in vectors]
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        reply = {"data": data, "usage": dict.fromkeys(("prompt_tokens", "total_tokens"), TOKENS_PER_TEXT * len(data))}
        self.edit(reply)
        return 200, reply, {}


def error(status, message, **headers):
    return status, {"error": {"message": message}}, {name.replace("_", "-"): value for name, value in headers.items()}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body, texts=body["input"])
        status, reply, headers = self.server.answer(request)
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
