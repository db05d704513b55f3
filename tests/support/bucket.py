"""A stand-in for Cloud Storage's JSON API, on loopback. Like the real one, it can neither append nor rename."""

import base64
import email
import hashlib
import http.server
import itertools
import json
import re
import threading
import urllib.parse

_STAMP = "2020-01-01T00:00:00.000Z"


class Store(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.uploads, self.lock, self.generations = {}, {}, threading.Lock(), itertools.count(1)
        self.refusals = []  # statuses to answer the next requests with, as the real one does under load
        self.url = f"http://127.0.0.1:{self.server_port}"

    @property
    def environment(self):
        """Points every client here, and keeps each from looking for credentials."""
        return {
            "STORAGE_EMULATOR_HOST": self.url,
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "FSSPEC_GS_TOKEN": "anon",
            "FSSPEC_GCS_TOKEN": "anon",
            "TENSORSTORE_GCS_HTTP_URL": self.url,
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "GOOGLE_APPLICATION_CREDENTIALS": "/nonexistent",
        }


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle_any(self):
        url = urllib.parse.urlsplit(self.path)
        query, body = dict(urllib.parse.parse_qsl(url.query)), self.rfile.read(int(self.headers["Content-Length"] or 0))
        _, listing, name = re.search(r"/b/([^/]+)(/o)?/?(.*)", url.path).groups()
        with self.server.lock:
            if self.server.refusals:
                status, content, headers = self.server.refusals.pop(), None, {}
            elif url.path.startswith("/upload"):
                status, content, headers = self.upload(query, body)
            elif name:
                status, content, headers = self.one(urllib.parse.unquote(name), query)
            else:
                status, content, headers = 200, self.listed(query) if listing else {"name": "bucket"}, {}
        content = (
            json.dumps(
                {"error": {"code": status, "message": "Refused"}} if status >= 400 else content, default=str
            ).encode()
            if not isinstance(content, bytes)
            else content
        )
        self.send_response(status)
        for key, value in {"Content-Length": len(content), "Content-Type": "application/json", **headers}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def described(self, name):
        generation, content = self.server.objects[name]
        described = {"kind": "storage#object", "bucket": "bucket", "name": name, "size": str(len(content))}
        described["md5Hash"] = base64.b64encode(hashlib.md5(content).digest()).decode()
        return {**described, "generation": str(generation), "updated": _STAMP, "timeCreated": _STAMP}

    def unmet(self, name, query):
        return query.get("ifGenerationMatch") not in (None, str(self.server.objects.get(name, [0])[0]))

    def listed(self, query):
        prefix, first, last = (
            query.get("prefix", ""),
            query.get("startOffset", ""),
            query.get("endOffset", "\U0010ffff"),
        )
        names = sorted(name for name in self.server.objects if name.startswith(prefix) and first <= name < last)
        deeper = {name for name in names if query.get("delimiter") and "/" in name[len(prefix) :]}
        folders = sorted({name[: name.index("/", len(prefix)) + 1] for name in deeper})
        return {
            "kind": "storage#objects",
            "items": [self.described(n) for n in names if n not in deeper],
            "prefixes": folders,
        }

    def one(self, name, query):
        if self.command not in ("GET", "DELETE"):
            return 405, None, {}
        if name not in self.server.objects or self.unmet(name, query):
            return 412 if name in self.server.objects else 404, None, {}
        generation, content = self.server.objects[name]
        if self.command == "DELETE":
            del self.server.objects[name]
            return 204, b"", {}
        if query.get("ifGenerationNotMatch") == str(generation):
            return 304, b"", {}
        if query.get("alt") != "media":
            return 200, self.described(name), {}
        headers = {"x-goog-generation": generation, "Content-Type": "application/octet-stream"}
        if not (part := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")):
            return 200, content, headers
        start = int(part[1]) if part[1] else len(content) - int(part[2])
        piece = content[start : int(part[2]) + 1 if part[1] and part[2] else None]
        return 206, piece, {**headers, "Content-Range": f"bytes {start}-{start + len(piece) - 1}/{len(content)}"}

    def upload(self, query, body):
        name = query.get("name")
        if "upload_id" in query:
            name, pieces, first_query = self.server.uploads[query["upload_id"]]
            pieces.append(body)
            if self.headers["Content-Range"].endswith("/*"):
                return 308, b"", {"Range": f"bytes=0-{sum(map(len, pieces)) - 1}"}
            query, body = first_query, b"".join(pieces)
        elif query["uploadType"] == "resumable":
            number = str(next(self.server.generations))
            self.server.uploads[number] = name or json.loads(body)["name"], [], query
            return 200, {}, {"Location": f"{self.server.url}/upload/storage/v1/b/bucket/o?upload_id={number}"}
        elif query["uploadType"] == "multipart":
            message = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
            about, body = (part.get_payload(decode=True) for part in message.get_payload())
            name = json.loads(about)["name"]
        if self.unmet(name, query):
            return 412, None, {}
        self.server.objects[name] = next(self.server.generations), body
        return 200, self.described(name), {}
