"""Compiles `.proto` files with protoc, for Python's protobuf package and the registry stand-in."""

import base64
import functools
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import date_pb2, timeofday_pb2  # type: ignore[import-untyped]

from harness.conda import conda_prefix

# Imports that need no reference in a registry. protoc has those of `google/protobuf` itself.
_BUILT_IN = (decimal_pb2, date_pb2, timeofday_pb2)


def descriptor_set(folder: Path, name: str, imports: tuple[tuple[str, str], ...] = ()) -> bytes:
    """Of a file in the folder and all that it imports, itself last. `imports` has names and base64."""
    prefix, known = conda_prefix("libprotobuf", "7.35.1"), descriptor_pb2.FileDescriptorSet()
    for module in _BUILT_IN:
        known.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
    for imported, text in imports:
        known.file.add().ParseFromString(base64.b64decode(text))
        known.file[-1].name = imported
    with tempfile.TemporaryDirectory() as scratch:
        given, made = Path(scratch, "given"), Path(scratch, "made")
        given.write_bytes(known.SerializeToString())
        command = [str(prefix / "bin/protoc"), f"-I{folder}", f"-I{prefix / 'include'}", "--include_imports"]
        command += [f"--descriptor_set_in={given}", f"--descriptor_set_out={made}", name]
        protoc = subprocess.run(command, capture_output=True, text=True, timeout=60)
        if protoc.returncode != 0:
            raise ValueError(protoc.stderr)
        return made.read_bytes()


def message_class(descriptors: bytes, name: str) -> Any:
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


@functools.cache
def serialized(text: str, imports: tuple[tuple[str, str], ...]) -> str:
    """The base64 of a file's descriptor, from its source or from that same form."""
    if re.fullmatch(r"[A-Za-z0-9+/]+=*", text):
        descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text))
        return text
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "default").write_text(text, encoding="utf-8")
        files = descriptor_pb2.FileDescriptorSet.FromString(
            descriptor_set(Path(folder), "default", imports)
        ).file
    return base64.b64encode(files[-1].SerializeToString()).decode()
