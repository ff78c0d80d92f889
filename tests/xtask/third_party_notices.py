"""Writes the notices of all that the program is built from: python3 third_party_notices.py FILE

The image's build stage runs this, so it needs only Python 3.11, cargo and rustup. It describes a build for
the machine that it runs on.
"""

import html
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
HOST_TARGET = "host-tuple"
GUEST_TARGET = "wasm32-unknown-unknown"
NOTICE_NAME = re.compile(r"((un)?licen[cs]es?|copying|copyright|notices?|patents)([-._].*)?", re.IGNORECASE)
NOTICE_FOLDERS = {"licenses", ".licenses"}
SOURCE_SUFFIXES = {".c", ".h", ".pl", ".pm", ".py", ".rs", ".sh"}
# Bundled libraries whose terms are only in the first comment of a source file.
NOTICE_IN_COMMENT = {"libsqlite3-sys": "sqlite3/sqlite3.h"}
RULE = "=" * 100
PREFACE = """\
Third-party notices for Cofferdam

The program and its built-in connectors are built from the Rust standard library and the crates listed below,
some of which bundle C libraries. Each text after the list is headed by the files that it was copied from.
These are all the notices that the crates ship, so some are alternatives that a crate offers, and some cover
build tools and other parts that are not in the program.
"""

# Each text by where it comes from.
Notices = dict[str, str]


class MissingNoticeError(Exception):
    """A crate's terms cannot be found, so it must not be shipped."""


@dataclass(frozen=True, order=True)
class Crate:
    name: str
    version: str
    licence: str
    repository: str
    authors: tuple[str, ...]
    folder: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def output(*command: str) -> str:
    return subprocess.check_output(command, cwd=REPOSITORY, encoding="utf-8")


def read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8")
    except UnicodeDecodeError:
        return file.read_text(encoding="latin-1")


def dependencies(packages: Iterable[str], target: str) -> set[tuple[str, str]]:
    """Names and versions. `cargo metadata` would add what the tests' and benchmarks' features bring."""
    # Build dependencies and macros put code into the program too: all of OpenSSL comes from one.
    flags = ["--locked", "--edges=normal,build", "--prefix=none", "--color=never", f"--target={target}"]
    tree = output("cargo", "tree", *flags, *(f"--package={name}" for name in packages))
    return set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))


def third_party_crates() -> list[Crate]:
    platforms = [f"--filter-platform={target}" for target in (HOST_TARGET, GUEST_TARGET)]
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", *platforms))
    packages = {(each["name"], each["version"]): each for each in metadata["packages"]}
    folders = {key: Path(each["manifest_path"]).parent for key, each in packages.items()}
    guests = [name for (name, _), folder in folders.items() if folder.parent == REPOSITORY / "guests"]
    used = dependencies(["cofferdam"], HOST_TARGET) | dependencies(guests, GUEST_TARGET)
    return sorted(
        Crate(*key, each["license"] or "", each["repository"] or "", tuple(each["authors"]), folders[key])
        for key in used
        if (each := packages[key])["id"] not in metadata["workspace_members"]
    )


def is_notice(file: Path) -> bool:
    named = NOTICE_NAME.fullmatch(file.name) or file.parent.name.lower() in NOTICE_FOLDERS
    return bool(named) and file.suffix not in SOURCE_SUFFIXES and file.is_file()


def shipped_notices(crate: Crate) -> Notices:
    """At any depth, for that is where bundled libraries keep theirs."""
    files = sorted(filter(is_notice, crate.folder.rglob("*")))
    notices = {str(file.relative_to(crate.folder)): read(file) for file in files}
    if source := NOTICE_IN_COMMENT.get(crate.name):
        notices[source] = read(crate.folder / source).partition("\n*****")[0]
    return notices


def substitute_notices(crate: Crate, shipped: dict[Crate, Notices], rust_docs: Path) -> Notices:
    """For a crate that was published without its repository's licence file."""
    for other, notices in shipped.items():
        same_terms = (other.repository, other.licence) == (crate.repository, crate.licence)
        if crate.repository and same_terms and notices:
            return {f"{path} of {other}, from the same repository": text for path, text in notices.items()}
    names = [name for name in re.findall(r"[\w.+-]+", crate.licence) if name not in {"AND", "OR", "WITH"}]
    files = [rust_docs / f"licenses/{name}.txt" for name in names]
    if not files or not all(file.is_file() for file in files):
        raise MissingNoticeError(f"{crate} has no licence file, and no text for `{crate.licence}` is at hand")
    holders = ", ".join(crate.authors) or f"the authors of {crate.name}"
    return {
        f"the standard text of {file.stem}": read(file).replace("<year> <copyright holders>", holders)
        for file in files
    }


def standard_library_notices(rust_docs: Path) -> Notices:
    page = read(rust_docs / "COPYRIGHT-library.html").partition("<body>")[2]
    lines = (line.strip() for line in html.unescape(re.sub(r"<[^>]*>", "", page)).splitlines())
    # The page has the texts of the library's dependencies, but only names the licences of its own files.
    own = ["Apache-2.0", "BSD-2-Clause", "MIT", "Unicode-3.0"]
    return {"COPYRIGHT-library.html": re.sub(r"\n{3,}", "\n\n", "\n".join(lines))} | {
        f"licenses/{name}.txt": read(rust_docs / f"licenses/{name}.txt") for name in own
    }


def document(crates: list[Crate], rust_docs: Path) -> str:
    shipped = {crate: shipped_notices(crate) for crate in crates}
    owners = {str(crate): shipped[crate] or substitute_notices(crate, shipped, rust_docs) for crate in crates}
    owners["Rust standard library"] = standard_library_notices(rust_docs)
    origins = defaultdict(list)
    for owner, notices in owners.items():
        for origin, text in notices.items():
            origins[text.strip("\n")].append(f"{owner}: {origin}")
    index = (f"{crate} ({crate.licence}) {crate.repository}".rstrip() for crate in crates)
    texts = ("\n".join(["", RULE, *heading, RULE, "", text]) for text, heading in origins.items())
    return "\n".join([PREFACE, *index, *texts, ""])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    rust_docs = Path(output("rustup", "which", "cargo").strip()).parents[1] / "share/doc/rust"
    try:
        Path(sys.argv[1]).write_text(document(third_party_crates(), rust_docs), encoding="utf-8")
    except MissingNoticeError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
