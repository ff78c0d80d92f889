"""Programs from Debian, each in a folder of its own in the cache."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.system import MissingService, cache_dir, place_in_cache, say


def debian_root(name: str, packages: list[str]) -> Path:
    """Installs nothing: the packages, and any libraries that are missing, are unpacked into the cache."""
    folder = cache_dir() / f"{name}-debian"
    if folder.is_dir():
        return folder
    if shutil.which("apt-get") is None:
        raise MissingService(f"the `{packages[0]}` package is fetched with `apt-get`: use Debian 12")
    say(f"downloading Debian's {packages[0]}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:

        def run(*command: str) -> str:
            done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=900)
            if done.returncode != 0:
                raise MissingService(f"cannot fetch Debian's {packages[0]}:\n{done.stdout}{done.stderr}")
            return done.stdout

        # Lists of its own need no root, and are never stale.
        Path(scratch, "lists", "partial").mkdir(parents=True)
        apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        run(*apt, "update")
        plan = run(*apt, "install", "--simulate", "--no-install-recommends", *packages)
        run(*apt, "download", *{*packages, *re.findall(r"^Inst (\S+)", plan, re.MULTILINE)})
        for package in Path(scratch).glob("*.deb"):
            run("dpkg", "-x", package.name, "root")
        place_in_cache(Path(scratch, "root"), folder)
    return folder
