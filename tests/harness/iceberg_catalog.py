"""Apache Iceberg's REST catalog, on a free loopback port. It keeps the tables' metadata in memory."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.java import jars, java_with
from harness.minio import BUCKET
from harness.system import LOOPBACK, MissingService, free_ports, require, running_server

_POM = Path(__file__).with_name("iceberg-pom.xml")
_SOURCE = Path(__file__).with_name("RestCatalog.java")


@contextmanager
def running_catalog() -> Iterator[str]:
    """Gives its URL. A table that is not given a location lies in the tests' bucket."""
    require("javac", "a JDK, 17 or later (Debian: default-jdk-headless)")
    with tempfile.TemporaryDirectory(prefix="cofferdam-catalog-") as folder:
        command = ["javac", "-Xlint:all,-classfile,-path", "-Werror", "-proc:none", "-cp", f"{jars(_POM)}/*"]
        compiler = subprocess.run([*command, "-d", folder, _SOURCE], capture_output=True, text=True)
        if compiler.returncode != 0:
            raise MissingService(f"{_SOURCE.name} does not compile:\n{compiler.stderr}")
        [port] = free_ports(1)
        command = [*java_with(_POM, Path(folder)), _SOURCE.stem, str(port), f"s3://{BUCKET}/warehouse"]
        with running_server(command, Path(folder, "catalog.log"), port):
            yield f"http://{LOOPBACK}:{port}"
