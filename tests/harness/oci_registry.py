"""Debian's build of the CNCF's registry, behind a password, and ORAS to read it with."""

import base64
import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.conda import conda_prefix
from harness.debian import debian_root
from harness.system import LOOPBACK, PATIENCE, free_ports, running_server

USERNAME = "tester"
PASSWORD = "registry-password-5d1e"
_BCRYPT = "$2b$04$vrghSSwVlLPqaqfcCft00eZXA0ldTgMSPnsvIG1szbwRpQKlM7R12"


class OciRegistry:
    def __init__(self, address: str) -> None:
        self.address = address

    def log_in(self, folder: Path, password: str = PASSWORD) -> dict[str, str]:
        """Writes what `docker login` would, and gives the variable that leads there."""
        folder.mkdir(parents=True, exist_ok=True)
        auth = base64.b64encode(f"{USERNAME}:{password}".encode()).decode()
        (folder / "config.json").write_text(json.dumps({"auths": {self.address: {"auth": auth}}}))
        return {"DOCKER_CONFIG": str(folder)}

    def oras(self, *arguments: str, folder: Path | None = None) -> bytes:
        program = conda_prefix("oras", "1.2.3") / "bin/oras"
        command = [str(program), *arguments, "--plain-http", "--username", USERNAME, "--password", PASSWORD]
        return subprocess.run(
            command, cwd=folder, stdout=subprocess.PIPE, check=True, timeout=PATIENCE
        ).stdout


@contextmanager
def running_oci_registry() -> Iterator[OciRegistry]:
    program, [port] = debian_root("registry", ["docker-registry"]) / "usr/bin/docker-registry", free_ports(1)
    with tempfile.TemporaryDirectory(prefix="cofferdam-oci-") as folder:
        config, passwords = Path(folder, "config.yml"), Path(folder, "passwords")
        passwords.write_text(f"{USERNAME}:{_BCRYPT}\n")
        settings = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": f"{folder}/data"}},
            "http": {"addr": f"{LOOPBACK}:{port}"},
            "auth": {"htpasswd": {"realm": "tests", "path": str(passwords)}},
        }
        config.write_text(json.dumps(settings))
        with running_server([str(program), "serve", str(config)], Path(folder, "log"), port):
            yield OciRegistry(f"{LOOPBACK}:{port}")
