"""Java programs, whose jars Maven downloads into the cache."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.system import MissingService, cache_dir, place_in_cache, require, say

_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def jars(pom: Path) -> Path:
    name = pom.stem.removesuffix("-pom")
    folder = cache_dir() / f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if folder.is_dir():
        return folder
    require("mvn", "Maven (Debian: maven)")
    say(f"downloading {name} with Maven")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        shutil.copyfile(pom, Path(scratch, "pom.xml"))
        command = ["mvn", "--batch-mode", "--quiet", _COPY_JARS, "-DoutputDirectory=jars"]
        maven = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=900)
        if maven.returncode != 0:
            raise MissingService(f"Maven could not download {name}:\n{maven.stdout}{maven.stderr}")
        place_in_cache(Path(scratch, "jars"), folder)
    return folder


def java_with(pom: Path, folder: Path) -> list[str]:
    """A command that lacks only its main class. `folder` takes temporary files, and may hold classes."""
    require("java", "Java 17 or later (Debian: default-jdk-headless)")
    # The quick compiler and the serial collector leave a small machine's cores to the program under test.
    tuning = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
    return ["java", *tuning, f"-Djava.io.tmpdir={folder}", "-cp", f"{jars(pom)}/*:{folder}"]
