"""The "weblog to Avro" job, for each program and destination."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench import totals
from bench.measure import BenchmarkFailed, Sample, first_line, measure, scratch
from harness import avro_files
from harness.registry import running_registry
from harness.system import LOOPBACK
from harness.topics import Cluster
from harness.weblog import Totals, Weblog, schema

RUN, SHRED, SHREDDER, NATIVE = "cofferdam run", "cofferdam shred", "shredder", "native"


def _pipeline(folder: Path, weblog: Weblog, sink: dict[str, Any]) -> Path:
    source = {"source": {"file": {"path": weblog.text}}, "decode": {"fixed_width": {"layout": weblog.layout}}}
    file = folder / "weblog.yaml"
    file.write_text(json.dumps({**source, "sinks": {"out": sink}}, default=str))
    return file


@dataclass
class Job:
    """One configuration, and its samples so far. With a cluster it writes to Kafka, else to files."""

    program: str
    binary: Path
    threads: int
    weblog: Weblog
    cluster: Cluster | None = None
    samples: list[Sample] = field(default_factory=list)
    # Set where the peer's output was wrong. Wrong output from Cofferdam ends the benchmark.
    fault: str | None = None

    def sample(self, check: bool) -> None:
        with scratch() as folder:
            if self.cluster:
                self._to_kafka(Path(folder), self.cluster, check)
            else:
                self._to_files(Path(folder), check)

    def _to_files(self, folder: Path, check: bool) -> None:
        sink = {"object_store": {"url": "lake", "format": "avro", "compression": "snappy"}}
        # Files need no registry, but the argument must be there.
        arguments = folder / "part", f"{LOOPBACK}:0", self.weblog.layout, 1, "weblog"
        self._measure(folder, sink, arguments, "avro", "part")
        if check:
            files = avro_files.data_files(folder) if self.program == RUN else sorted(folder.glob("part*"))
            if (codecs := {avro_files.codec(file) for file in files}) != {"snappy"}:
                raise BenchmarkFailed(f"{self.program} used the codecs {codecs}, not snappy")
            self._judge(totals.of_files(files))

    def _to_kafka(self, folder: Path, cluster: Cluster, check: bool) -> None:
        # shredder sends each thread's rows to the partition of the same number.
        topic = cluster.create(partitions=self.threads)
        with running_registry() as registry:
            schema_id = registry.register(f"{topic.name}-value", schema())
            kafka = {"brokers": cluster.address, "topic": topic.name, "partition": "round_robin"}
            sink = {"kafka": kafka, "encode": {"avro": {"registry": registry.url}}}
            arguments = (
                f"http://{cluster.address}",
                registry.address,
                self.weblog.layout,
                schema_id,
                topic.name,
            )
            self._measure(folder, sink, arguments, "kafka", cluster.address, registry.url, topic.name)
            if (count := sum(topic.ends())) != self.weblog.totals.rows:
                self._blame(f"a run delivered {count:,} of {self.weblog.totals.rows:,} rows")
            elif check:
                self._judge(totals.of_topic(topic, registry))
        topic.delete()

    def _measure(
        self, folder: Path, sink: dict[str, Any], shredder_arguments: tuple[object, ...], *native: str
    ) -> None:
        arguments: list[object] = [*shredder_arguments, self.threads, self.weblog.text]
        if self.program == RUN:
            arguments = ["run", _pipeline(folder, self.weblog, sink), "--threads", self.threads]
        elif self.program == SHRED:
            arguments.insert(0, "shred")
        elif self.program == NATIVE:
            arguments = [native[0], self.weblog.text, self.weblog.layout, *native[1:]]
        self.samples.append(measure([self.binary, *arguments], folder))

    def _judge(self, found: Totals) -> None:
        if found != self.weblog.totals:
            self._blame(f"the output has {found}, and the input {self.weblog.totals}")

    def _blame(self, fault: str) -> None:
        if self.program != SHREDDER:
            raise BenchmarkFailed(f"{self.program}: {fault}")
        self.fault = fault


def first_row_seconds(binary: Path, weblog: Weblog) -> float:
    with scratch() as folder:
        pipeline = _pipeline(Path(folder), weblog, {"stdout": {}})
        seconds, line = first_line([binary, "run", pipeline], Path(folder))
    if json.loads(line)["Idnr2"] != next(weblog.rows())["Idnr2"]:
        raise BenchmarkFailed(f"the first row printed is not the file's first: {line!r}")
    return seconds
