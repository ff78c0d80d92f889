"""Does what a connector's author would, outside the repository."""

import os
import subprocess

from harness.system import cache_dir

KINDS = ["source", "decoder", "transform", "encoder", "sink"]
TESTS = {"rust": ["cargo", "test"], "python": ["python3", "-m", "unittest"], "js": ["node", "--test"]}
# Toolchains are installed on first use, and an unoptimised host compiles an interpreter slowly.
BUILD_SECONDS = 1200


def run(folder, *command, status=0):
    # All the Rust projects share one build of the SDK's dependencies.
    variables = os.environ | {"CARGO_TARGET_DIR": str(cache_dir() / "authors-target")}
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, timeout=BUILD_SECONDS
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr + done.stdout


def new(binary, folder, kind, language):
    run(folder, binary, "connector", "new", f"my-{kind}", "--kind", kind, "--lang", language)
    return folder / f"my-{kind}"


def build(binary, project):
    run(project.parent, binary, "connector", "build", project.name, "--compile-time", f"{BUILD_SECONDS}s")
    [component] = project.glob("*.wasm")
    return component
