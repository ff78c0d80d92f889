"""A stand-in for a schema registry, written to Confluent's REST API. It checks no compatibility."""

import base64
import json
import ssl
import sys
import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro

from harness import protobuf_schemas
from harness.certificates import Certificates
from harness.http_front import serving
from harness.system import LOOPBACK

Json = dict[str, Any]
_CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"


@dataclass(frozen=True)
class Reply:
    status: int
    content_type: str
    body: bytes

    @classmethod
    def of(cls, value: object, status: int = 200) -> "Reply":
        return cls(status, _CONTENT_TYPE, json.dumps(value).encode())


UNAVAILABLE = Reply(503, "text/plain", b"no healthy upstream")


def html_page(status: int) -> Reply:
    """What a proxy in front of the registry might answer."""
    return Reply(status, "text/html", b"<html><body><h1>Back soon</h1></body></html>")


class Refusal(Exception):
    def __init__(self, code: int, message: str) -> None:
        # An error code is its HTTP status, or that status and two more digits.
        self.reply = Reply.of({"error_code": code, "message": message}, int(str(code)[:3]))


class Schemas:
    """Equal schemas share one id, whatever their subjects. Ids and versions count from 1."""

    def __init__(self) -> None:
        self._by_id: list[Json] = []
        self.subjects: dict[str, list[int]] = {}

    def by_id(self, schema_id: str) -> Json:
        if not schema_id.isdigit() or int(schema_id) >= 2**31:
            raise Refusal(404, "HTTP 404 Not Found")
        if not 1 <= int(schema_id) <= len(self._by_id):
            raise Refusal(40403, f"Schema {schema_id} not found")
        return self._by_id[int(schema_id) - 1]

    def ids(self, subject: str) -> list[int]:
        if subject not in self.subjects:
            raise Refusal(40401, f"Subject '{subject}' not found.")
        return self.subjects[subject]

    def version(self, subject: str, version: str) -> Json:
        ids = self.ids(subject)
        if version in ("latest", "-1"):
            version = str(len(ids))
        if not version.isdigit() or int(version) == 0:
            raise Refusal(42202, f"The specified version '{version}' is not a valid version id.")
        if int(version) > len(ids):
            raise Refusal(40402, f"Version {version} not found.")
        schema_id = ids[int(version) - 1]
        return {"subject": subject, "version": int(version), "id": schema_id, **self._by_id[schema_id - 1]}

    def register(self, subject: str, request: Json) -> int:
        entry = self._entry(request)
        schema_id = self._id_of(entry)
        if schema_id is None:
            self._by_id.append(entry)
            schema_id = len(self._by_id)
        if schema_id not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(schema_id)
        return schema_id

    def look_up(self, subject: str, request: Json) -> Json:
        ids = self.ids(subject)
        schema_id = self._id_of(self._entry(request))
        if schema_id is None or schema_id not in ids:
            raise Refusal(40403, "Schema not found")
        return self.version(subject, str(ids.index(schema_id) + 1))

    def _id_of(self, entry: Json) -> int | None:
        def meaning(of: Json) -> object:
            schema = of["schema"] if of.get("schemaType") == "PROTOBUF" else json.loads(of["schema"])
            return schema, of.get("schemaType"), of.get("references")

        return next((n for n, known in enumerate(self._by_id, 1) if meaning(known) == meaning(entry)), None)

    def _entry(self, request: Json) -> Json:
        """Like the real registry, gives back an Avro schema in its own spelling and not the sender's.

        Unlike it, gives back a Protobuf schema that was sent as base64 in that form, and not as text.
        """
        try:
            entry: Json = {"schema": request["schema"]}
            if request.get("references"):
                entry["references"] = request["references"]
            match request.get("schemaType") or "AVRO":
                case "AVRO":
                    schema = json.loads(entry["schema"])
                    if isinstance(schema, dict) and list(schema) == ["type"]:
                        schema = schema["type"]
                    entry["schema"] = json.dumps(schema, separators=(",", ":"))
                    self._parse(entry, {})
                case "JSON":
                    json.loads(entry["schema"])
                    entry["schemaType"] = "JSON"
                case "PROTOBUF":
                    self.serialized(entry)
                    entry["schemaType"] = "PROTOBUF"
                case other:
                    raise ValueError(f"unknown schema type {other}")
        except Exception as error:
            raise Refusal(42201, f"Invalid schema: {error!r}") from error
        return entry

    def _parse(self, entry: Json, named: Json) -> None:
        for reference in entry.get("references", []):
            if reference["name"] not in named:
                self._parse(self.version(reference["subject"], str(reference["version"])), named)
        fastavro.parse_schema(json.loads(entry["schema"]), named)

    def serialized(self, entry: Json) -> str:
        """A Protobuf schema as `?format=serialized` asks for it."""
        return protobuf_schemas.serialized(entry["schema"], tuple(self._imports(entry).items()))

    def _imports(self, entry: Json) -> dict[str, str]:
        imports: dict[str, str] = {}
        for reference in entry.get("references", []):
            imported = self.version(reference["subject"], str(reference["version"]))
            imports |= self._imports(imported) | {reference["name"]: self.serialized(imported)}
        return imports

    def answer(self, method: str, path: list[str], request: Json) -> object:
        match method, path:
            case "GET", ["schemas", "ids", schema_id]:
                return self.by_id(schema_id)
            case "GET", ["subjects"]:
                return list(self.subjects)
            case "GET", ["subjects", subject, "versions"]:
                return list(range(1, len(self.ids(subject)) + 1))
            case "GET", ["subjects", subject, "versions", version]:
                return self.version(subject, version)
            case "POST", ["subjects", subject, "versions"]:
                return {"id": self.register(subject, request)}
            case "POST", ["subjects", subject]:
                return self.look_up(subject, request)
        raise Refusal(404, "HTTP 404 Not Found")


class Registry(ThreadingHTTPServer):
    def __init__(self, certificates: Certificates | None, wants_client_certificate: bool) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.schemas = Schemas()
        self.address = f"{LOOPBACK}:{self.server_port}"
        self.url = f"{'https' if certificates else 'http'}://{self.address}"
        self._fault: tuple[Reply, str] | None = None
        self.faults_served = 0
        # These subjects show only to a request with `deleted=true`.
        self.softly_deleted: set[str] = set()
        self._required_header: tuple[str, str] | None = None
        self._lock = threading.Lock()
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates.server_key_and_cert)
            if wants_client_certificate:
                context.load_verify_locations(certificates.ca)
                context.verify_mode = ssl.CERT_REQUIRED
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def fail(self, reply: Reply, under: str = "/") -> None:
        """Until `recover`, gives this reply to every request whose path starts with `under`."""
        self._fault = reply, under

    def recover(self) -> None:
        self._fault = None

    def require_header(self, name: str, value: str) -> None:
        self._required_header = name, value

    def require_basic_auth(self, username: str, password: str) -> None:
        token = base64.b64encode(f"{username}:{password}".encode()).decode()
        self.require_header("Authorization", f"Basic {token}")

    def register(self, subject: str, schema: object, schema_type: str = "AVRO") -> int:
        """A Protobuf schema is its text."""
        text = schema if schema_type == "PROTOBUF" else json.dumps(schema)
        with self._lock:
            return self.schemas.register(subject, {"schema": text, "schemaType": schema_type})

    def reply_to(self, request: BaseHTTPRequestHandler, body: bytes) -> Reply:
        url = urlsplit(request.path)
        path = [unquote(part) for part in url.path.strip("/").split("/")]
        wants_serialized = parse_qs(url.query).get("format") == ["serialized"]
        with self._lock:
            if (fault := self._fault) and request.path.startswith(fault[1]):
                self.faults_served += 1
                return fault[0]
            try:
                if (required := self._required_header) and request.headers[required[0]] != required[1]:
                    raise Refusal(401, "Unauthorized")
                if body and "json" not in request.headers.get("Content-Type", ""):
                    raise Refusal(415, "HTTP 415 Unsupported Media Type")
                if self.softly_deleted & set(path[1:2]) and parse_qs(url.query).get("deleted") != ["true"]:
                    raise Refusal(40401, f"Subject '{path[1]}' not found.")
                answer = self.schemas.answer(request.command, path, json.loads(body or b"{}"))
                if wants_serialized and isinstance(answer, dict) and answer.get("schemaType") == "PROTOBUF":
                    answer = {**answer, "schema": self.schemas.serialized(answer)}
                return Reply.of(answer)
            except json.JSONDecodeError as error:
                return Refusal(400, str(error)).reply
            except Refusal as refusal:
                return refusal.reply

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients that are killed, or that distrust the certificate, are part of the tests."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Registry

    def do_GET(self) -> None:
        reply = self.server.reply_to(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass


def running_registry(
    certificates: Certificates | None = None, wants_client_certificate: bool = False
) -> AbstractContextManager[Registry]:
    return serving(Registry(certificates, wants_client_certificate))
