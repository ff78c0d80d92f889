"""MinIO as the tests' S3, on a free loopback port."""

import hashlib
import hmac
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

from pyarrow import fs

from harness.conda import conda_prefix
from harness.restartable import Restartable
from harness.system import LOOPBACK, PATIENCE, free_ports, running_server, wait_until

BUCKET = "lake"
ACCESS_KEY = "tester"
SECRET_KEY = "store-secret-5c1e9b"
REGION = "us-east-1"
_VERSION = "2025.01.20.14.49.07"

# No client, Cofferdam included, may ask a cloud's metadata service for credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def _program() -> str:
    if shutil.which("micromamba") is None and (found := shutil.which("minio")):
        return found
    return str(conda_prefix("minio-server", _VERSION) / "bin/minio")


class Minio(Restartable):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, [self._port] = folder, free_ports(1)
        self.address = f"{LOOPBACK}:{self._port}"
        self.url = f"http://{self.address}"
        self.files = fs.S3FileSystem(
            access_key=ACCESS_KEY, secret_key=SECRET_KEY, region=REGION, endpoint_override=self.url
        )

    @contextmanager
    def _alive(self) -> Iterator[None]:
        quiet = {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
        environment = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY, **quiet}
        command = [_program(), "server", f"{self._folder}/data", "--address", self.address]
        command += ["--certs-dir", f"{self._folder}/certs"]
        with running_server(command, self._folder / "minio.log", self._port, environment):
            # 409 is a bucket from before a restart.
            wait_until(lambda: self.request("PUT", f"/{BUCKET}")[0] in (200, 409), "MinIO's bucket", 0.1)
            yield

    def properties(self, endpoint: str | None = None) -> dict[str, str]:
        """For a pipeline file."""
        return {
            "endpoint": endpoint or self.url,
            "access_key_id": ACCESS_KEY,
            "secret_access_key": SECRET_KEY,
        }

    def for_iceberg(self) -> dict[str, str]:
        return {
            "s3.endpoint": self.url,
            "s3.region": REGION,
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
        }

    def keys(self, prefix: str) -> list[str]:
        found = self.files.get_file_info(
            fs.FileSelector(f"{BUCKET}/{prefix}", allow_not_found=True, recursive=True)
        )
        return sorted(each.path.removeprefix(f"{BUCKET}/") for each in found if each.is_file)

    def get(self, key: str) -> bytes:
        with self.files.open_input_stream(f"{BUCKET}/{key}", compression=None) as stream:
            return bytes(stream.read())

    def put(self, key: str, content: bytes) -> None:
        with self.files.open_output_stream(f"{BUCKET}/{key}", compression=None) as stream:
            stream.write(content)

    def open_uploads(self, prefix: str) -> list[str]:
        """The keys of the multipart uploads that are neither complete nor aborted."""
        keys: list[str] = re.findall("<Key>(.*?)</Key>", self.request("GET", f"/{BUCKET}", "uploads=")[1])
        return [key for key in keys if key.startswith(prefix)]

    def temporary_credentials(self) -> dict[str, str]:
        """From AssumeRole, under the names that an Iceberg catalog gives them."""
        form = urlencode({"Action": "AssumeRole", "Version": "2011-06-15", "DurationSeconds": 900})
        reply = self.request("POST", "/", body=form, service="sts")[1]
        names = {
            "s3.access-key-id": "AccessKeyId",
            "s3.secret-access-key": "SecretAccessKey",
            "s3.session-token": "SessionToken",
        }
        return {name: re.findall(f"<{element}>(.*?)<", reply)[0] for name, element in names.items()}

    def request(
        self, method: str, path: str, query: str = "", body: str = "", service: str = "s3"
    ) -> tuple[int, str]:
        """Signed with Signature Version 4, for the calls that pyarrow lacks."""
        stamp, digest = (
            time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
            hashlib.sha256(body.encode()).hexdigest(),
        )
        headers = {"host": self.address, "x-amz-content-sha256": digest, "x-amz-date": stamp}
        lines = [
            method,
            path,
            query,
            *(f"{name}:{value}" for name, value in headers.items()),
            "",
            ";".join(headers),
            digest,
        ]
        scope = [stamp[:8], REGION, service, "aws4_request"]
        text = "\n".join(
            [
                "AWS4-HMAC-SHA256",
                stamp,
                "/".join(scope),
                hashlib.sha256("\n".join(lines).encode()).hexdigest(),
            ]
        )
        signature = f"AWS4{SECRET_KEY}".encode()
        for part in [*scope, text]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        credential = f"Credential={ACCESS_KEY}/{'/'.join(scope)}, SignedHeaders={';'.join(headers)}"
        headers["authorization"] = f"AWS4-HMAC-SHA256 {credential}, Signature={signature.hex()}"
        headers["content-type"] = "application/x-www-form-urlencoded"
        with closing(HTTPConnection(self.address, timeout=PATIENCE)) as connection:
            connection.request(method, f"{path}?{query}", body, headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()


@contextmanager
def running_minio() -> Iterator[Minio]:
    with (
        tempfile.TemporaryDirectory(prefix="cofferdam-minio-") as folder,
        Minio(Path(folder)).running() as minio,
    ):
        yield minio
