"""The crates, archives and workflows of a release, as far as they can be checked without building one."""

import os
import re
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path, PurePosixPath
from posixpath import normpath

import pytest
import yaml

from harness.conda import conda_prefix
from harness.system import PATIENCE, cache_dir
from xtask.third_party_notices import RULE, Crate, MissingNoticeError, document

REPOSITORY = Path(__file__).parents[2]
WORKFLOWS = REPOSITORY / ".github/workflows"
RELEASE = yaml.safe_load((WORKFLOWS / "release.yml").read_text())
SMOKE_TEST = REPOSITORY / "tests/xtask/smoke-test.sh"
ARCHIVE = REPOSITORY / ".github/archive.sh"
NOTICES = "tests/xtask/third_party_notices.py"
WORKSPACE = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]
VERSION = WORKSPACE["version"]
CRATES = ["cofferdam", "cofferdam-data", "cofferdam-import", "cofferdam-sdk", "cofferdam-spelling"]
# What the public registry takes.
MAX_CRATE_BYTES = 10_000_000


def run(*command, cwd=REPOSITORY, **options):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=5 * PATIENCE, **options)


def output(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    target = tmp_path_factory.mktemp("target")
    flags = ["--locked", "--no-verify", "--allow-dirty", f"--target-dir={target}"]
    output("cargo", "package", *flags, *(f"--package={name}" for name in CRATES))
    return {name: target / f"package/{name}-{VERSION}.crate" for name in CRATES}


def contents(archive):
    """By their paths below the archive's one folder."""
    with tarfile.open(archive) as tar:
        return {each.name.partition("/")[2]: tar.extractfile(each).read() for each in tar if each.isfile()}


def read_by_the_build(files):
    """The files that the sources embed, and the folders of the contract that they generate bindings from."""
    for name, content in files.items():
        if name.startswith("src/") and name.endswith(".rs"):
            text = content.decode()
            for path in re.findall(r'\binclude(?:_bytes|_str)?!\(\s*"(.*?)"', text):
                yield normpath(PurePosixPath(name).parent / path)
            for folder in re.findall(r'\bpath: "(wit/.*?)"', text):
                yield from (f"{folder}/{file.name}" for file in (REPOSITORY / folder).iterdir())


@pytest.mark.parametrize("name", CRATES)
def test_a_package_has_all_that_its_build_reads(packages, name):
    files = contents(packages[name])
    readme = tomllib.loads(files["Cargo.toml"].decode())["package"]["readme"]
    assert {readme, *read_by_the_build(files)} - files.keys() == set()
    assert files["LICENSE"] == (REPOSITORY / "LICENSE").read_bytes()
    assert packages[name].stat().st_size < MAX_CRATE_BYTES


def test_each_kind_of_embedded_file_is_looked_for(packages):
    needed = set(read_by_the_build(contents(packages["cofferdam"])))
    assert needed >= {"builtin/kit.tar", "console/main.js", "quickstart/pipeline.yaml", "wit/0.1.0/types.wit"}


def test_the_workflows_and_their_scripts_pass_the_linters():
    shellcheck = conda_prefix("shellcheck", "0.11.0") / "bin/shellcheck"
    actionlint = [conda_prefix("actionlint", "1.7.12") / "bin/actionlint", f"-shellcheck={shellcheck}"]
    output(*actionlint, *WORKFLOWS.iterdir())
    output(shellcheck, ARCHIVE, SMOKE_TEST, REPOSITORY / ".ci/run")
    # actionlint passes over scripts in silence when it cannot find shellcheck.
    unquoted = (WORKFLOWS / "release.yml").read_text().replace('"$RUSTUP_TOOLCHAIN"', "$RUSTUP_TOOLCHAIN")
    assert "SC2086" in run(*actionlint, "-", input=unquoted).stdout


def test_the_workflows_use_the_projects_versions_of_rust_and_cargo_deny():
    assert RELEASE["env"]["RUSTUP_TOOLCHAIN"] == WORKSPACE["rust-version"]
    assert f"image: rust:{WORKSPACE['rust-version']}-" in (WORKFLOWS / "ci.yml").read_text()
    [pinned] = re.findall(r"cargo-deny@(\S+)", (WORKFLOWS / "release.yml").read_text())
    assert f'CARGO_DENY: &str = "{pinned}"' in (REPOSITORY / "tests/xtask/src/suite.rs").read_text()


@pytest.mark.parametrize(
    ("tag", "image", "complaint"),
    [
        (f"v{VERSION}", "registry.example/team/cofferdam", None),
        (f"v{VERSION}1", "registry.example/team/cofferdam", f"Cargo.toml has version {VERSION}"),
        (f"v{VERSION}", "", "IMAGE_REPOSITORY"),
    ],
)
def test_a_release_needs_the_versions_tag_and_a_registry(tag, image, complaint):
    script = RELEASE["jobs"]["tag"]["steps"][-1]["run"]
    done = run("bash", "-ec", script, env=os.environ | {"GITHUB_REF_NAME": tag, "IMAGE": image})
    assert done.returncode == (1 if complaint else 0)
    assert complaint in done.stdout if complaint else done.stdout == ""


@pytest.fixture(scope="module")
def notices(tmp_path_factory):
    """Cargo downloads the crates that no build has needed yet."""
    file = tmp_path_factory.mktemp("notices") / "written"
    output(sys.executable, NOTICES, file)
    return file


@pytest.fixture(scope="module")
def texts(notices):
    """All that the notices have under each crate's name."""
    _, *parts = notices.read_text(encoding="utf-8").split(f"\n{RULE}\n")
    found = {}
    for heading, text in zip(parts[::2], parts[1::2], strict=True):
        for name in {line.split()[0] for line in heading.splitlines()}:
            found[name] = found.get(name, "") + " ".join(text.split())
    return found


@pytest.mark.parametrize(
    ("crate", "words"),
    [
        # The host's.
        ("tokio", "Tokio Contributors"),
        ("iceberg", "This product includes software developed at The Apache Software Foundation"),
        # Only in connectors, and the second only on WebAssembly.
        ("chardetng", "Copyright Mozilla Foundation"),
        ("wit-bindgen", "LLVM Exceptions to the Apache 2.0 License"),
        # Bundled C libraries, in words that their crates' own licences lack.
        ("rdkafka-sys", "Magnus Edenhill"),
        ("rdkafka-sys", "Dave Gamble"),
        ("zstd-sys", "Meta Platforms"),
        ("libmimalloc-sys", "Daan Leijen"),
        ("libsqlite3-sys", "The author disclaims copyright"),
        ("libz-sys", "Jean-loup Gailly"),
        ("liblzma-sys", "XZ Utils"),
        # Published without a licence file.
        ("alloc-stdlib", "Dropbox"),
        ("async-dropper", "Copyright (c) vados"),
        ("iggy", "TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION"),
        # The standard library, and its allocator on WebAssembly.
        ("Rust", "The Rust Project Developers"),
        ("Rust", "dlmalloc"),
    ],
)
def test_the_notices_have_a_known_dependencys_text(texts, crate, words):
    assert words in texts[crate]


def test_the_notices_have_openssl_which_only_a_build_dependency_brings(notices):
    assert re.search(r"^openssl-src \S+: openssl/LICENSE.txt$", notices.read_text("utf-8"), re.MULTILINE)


def test_the_notices_leave_out_our_own_crates_and_the_tests(texts):
    assert texts.keys() & {*CRATES, "proptest", "tiny_http"} == set()


@pytest.mark.parametrize("licence", ["Unheard-Of-1.0", ""])
def test_a_crate_whose_terms_cannot_be_found_stops_the_release(tmp_path, licence):
    with pytest.raises(MissingNoticeError, match="bare 1.0.0 has no licence file"):
        document([Crate("bare", "1.0.0", licence, "", (), tmp_path)], rust_docs=tmp_path)


def test_the_notices_pass_from_the_build_stage_to_the_image_and_the_archive():
    dockerfile = (REPOSITORY / "configs/deploy/Dockerfile").read_text()
    [written] = re.findall(rf"python3 {NOTICES} (\S+)", dockerfile)
    [folder] = re.findall(rf"COPY --from=build {written} (\S+/)", dockerfile)
    steps = "".join(step.get("run", "") for step in RELEASE["jobs"]["build"]["steps"])
    [copied] = re.findall(rf'docker cp "\$container:{folder}{Path(written).name}" (\S+)', steps)
    assert re.findall(r"archive\.sh \S+ (\S+)", steps) == [copied]
    sent = (REPOSITORY / "configs/deploy/Dockerfile.dockerignore").read_text().splitlines()
    assert f"!{Path(NOTICES).parent}" in sent


def test_an_archive_has_the_program_its_completions_its_licences_and_a_checksum(tmp_path, binary, notices):
    # The debug binary would take long to compress.
    program = tmp_path / "program"
    program.write_text(f'#!/bin/sh\nexec "{binary}" "$@"\n')
    program.chmod(0o755)
    output(ARCHIVE, program, notices, "some-target", "out", cwd=tmp_path)
    name = f"cofferdam-{VERSION}-some-target.tar.gz"
    assert output("sha256sum", "--check", f"{name}.sha256", cwd=tmp_path / "out") == f"{name}: OK\n"
    completions = {"bash": "cofferdam.bash", "zsh": "_cofferdam", "fish": "cofferdam.fish"}
    assert contents(tmp_path / "out" / name) == {
        "cofferdam": program.read_bytes(),
        "LICENSE": (REPOSITORY / "LICENSE").read_bytes(),
        "THIRD-PARTY-NOTICES": notices.read_bytes(),
        **{
            f"completions/{file}": output(binary, "completions", shell).encode()
            for shell, file in completions.items()
        },
    }


def test_the_smoke_test_passes_the_program(binary):
    assert "smoke test: ok" in output(SMOKE_TEST, binary, cache_dir())


def test_the_smoke_test_fails_a_program_that_does_nothing(tmp_path):
    program = tmp_path / "program"
    program.write_text("#!/bin/sh\n")
    program.chmod(0o755)
    done = run(SMOKE_TEST, program)
    assert done.returncode == 1
    assert "has 0 rows" in done.stderr
