"""How reading from Iggy grows with `connections`, through a proxy that adds a delay."""

import json
import subprocess
import tempfile
import uuid
from pathlib import Path

from bench.measure import BenchmarkFailed
from bench.report import spread
from harness.iggy import Iggy, running_iggy, which_iggy
from harness.iggy_client import Topic
from harness.proxy import running_proxy
from harness.system import say

PARTITIONS, DELAY, MESSAGE_BYTES = 8, 0.005, 1000
# Each `poll_size` with a count of messages. With small polls the delay is the limit; with large ones, the
# CPU that the server and the proxy share with the reader may be.
LOADS = {"16KiB": 16_000, "256KiB": 128_000}


def read_seconds(binary: Path, iggy: Iggy, topic: Topic, **options: object) -> float:
    """From joining the group until the last offset is stored."""
    group = uuid.uuid4().hex
    source = {**iggy.access, "stream": topic.stream, "topics": [topic.name], "group": group, **options}
    with tempfile.TemporaryDirectory(prefix="cofferdam-bench-") as folder:
        pipeline, summary = Path(folder, "pipeline.yaml"), Path(folder, "summary.json")
        pipeline.write_text(json.dumps({"source": {"iggy": source}, "sinks": {"out": {"stdout": {}}}}))
        command = [str(binary), "run", str(pipeline), "--until-end", "--summary-json", str(summary)]
        run = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if run.returncode != 0:
            raise BenchmarkFailed(f"reading from Iggy failed:\n{run.stderr[-2000:]}")
        figures = json.loads(summary.read_text())
    if figures["sinks"]["out"]["written"] != sum(topic.ends()) or topic.committed(group) != topic.ends():
        raise BenchmarkFailed("not every message from Iggy was delivered once")
    return float(figures["seconds"])


def compare_connections(binary: Path, repeats: int) -> None:
    lines = ["| `poll_size` | MB/s on 1 connection | on 8 | ratio |", "|---|---|---|---|"]
    with running_iggy() as iggy, running_proxy(iggy.address, DELAY) as proxy:
        for poll_size, count in LOADS.items():
            topic = iggy.create(PARTITIONS)
            topic.send(b"%0*d" % (MESSAGE_BYTES, number) for number in range(count))
            rates: dict[int, list[float]] = {1: [], 8: []}
            for repeat in range(1, repeats + 1):
                for connections, found in rates.items():
                    options = {"address": proxy.address, "connections": connections, "poll_size": poll_size}
                    found.append(count * MESSAGE_BYTES / 1e6 / read_seconds(binary, iggy, topic, **options))
                    say(f"round {repeat}: {poll_size}, connections {connections}: {found[-1]:.1f} MB/s")
            ratios = (many / one for one, many in zip(rates[1], rates[8], strict=True))
            lines.append(
                f"| {poll_size} | {spread(rates[1], 1)} | {spread(rates[8], 1)} | {spread(ratios, 1)} |"
            )
            topic.delete()
        server = f"Iggy is {which_iggy()} (version: {iggy.client.server_version})."
    title = f"From Iggy: {PARTITIONS} partitions, {DELAY * 1000:.0f} ms added to each round trip"
    print(f"\n### {title}\n\n{server}\n", *lines, sep="\n", flush=True)
