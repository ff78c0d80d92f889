"""The Iggy source: its gain from more `connections`, its delay, and its cost when idle."""

import json
import os
import subprocess
import tempfile
import threading
import time
import uuid
from itertools import islice
from pathlib import Path
from statistics import median, quantiles

from bench.measure import BenchmarkFailed
from bench.report import spread
from harness.iggy import Iggy, running_iggy, which_iggy
from harness.iggy_client import Topic
from harness.proxy import running_proxy
from harness.system import say, wait_until

PARTITIONS, DELAY, MESSAGE_BYTES = 8, 0.005, 1000
# Each `poll_size` with a count of messages. With small polls the delay is the limit; with large ones, the
# CPU that the server and the proxy share with the reader may be.
LOADS = {"8KiB": 12_000, "256KiB": 64_000}
# For a poll from disk the server reads and checks 1 MiB, which would take longer than the delay.
IN_MEMORY = {"messages_required_to_save": "1000000", "size_of_messages_required_to_save": "1GiB"}
TRICKLE_RATE, TRICKLE_MESSAGES = 100, 2000
SETTLING_SECONDS, IDLE_SECONDS = 6, 20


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


def compare_connections(binary: Path, iggy: Iggy, repeats: int) -> list[str]:
    lines = ["| `poll_size` | MB/s on 1 connection | on 8 | ratio |", "|---|---|---|---|"]
    with running_proxy(iggy.address, DELAY) as proxy:
        for poll_size, count in LOADS.items():
            topic = iggy.create(PARTITIONS, IN_MEMORY)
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
    return lines


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure_quiet(binary: Path, iggy: Iggy, topic_count: int) -> str:
    """A row of the table. The time runs from before a message is sent until it is read from stdout."""
    first = iggy.create(PARTITIONS)
    topics = [first, *(iggy.create(PARTITIONS, stream=first.stream) for _ in range(topic_count - 1))]
    source = {**iggy.access, "stream": first.stream, "topics": [topic.name for topic in topics]}

    def produce() -> None:
        began = time.monotonic()
        for number in range(TRICKLE_MESSAGES):
            time.sleep(max(began + number / TRICKLE_RATE - time.monotonic(), 0))
            topics[number % topic_count].send(
                [b"%d" % time.monotonic_ns()], number // topic_count % PARTITIONS
            )

    with tempfile.TemporaryDirectory(prefix="cofferdam-bench-") as folder:
        pipeline = Path(folder, "quiet.yaml")
        pipeline.write_text(json.dumps({"source": {"iggy": source}, "sinks": {"out": {"stdout": {}}}}))
        with subprocess.Popen([binary, "run", pipeline], stdout=subprocess.PIPE) as process:
            try:
                wait_until(lambda: all(topic.assignments("quiet") for topic in topics), "the start", 0.5)
                time.sleep(SETTLING_SECONDS)
                before = cpu_seconds(process.pid)
                time.sleep(IDLE_SECONDS)
                idle = (cpu_seconds(process.pid) - before) / IDLE_SECONDS
                (producer := threading.Thread(target=produce)).start()
                lines = islice(process.stdout or [], TRICKLE_MESSAGES)
                delays = [(time.monotonic_ns() - int(line)) / 1e6 for line in lines]
                producer.join()
            finally:
                process.kill()
    if len(delays) < TRICKLE_MESSAGES:
        raise BenchmarkFailed("the pipeline ended before it had printed every message")
    return f"| {topic_count} | {idle:.2%} | {median(delays):.0f} | {quantiles(delays, n=100)[98]:.0f} |"


def run(binary: Path, repeats: int) -> None:
    with running_iggy() as iggy:
        print(f"\n### From Iggy\n\nIggy is {which_iggy()} (version: {iggy.client.server_version}).")
        print(f"\n{PARTITIONS} partitions, and {DELAY * 1000:.0f} ms added to each round trip:\n")
        print(*compare_connections(binary, iggy, repeats), sep="\n", flush=True)
        print(f"\nIdle, and at {TRICKLE_RATE} messages a second, with {PARTITIONS} partitions a topic:\n")
        print("| topics | of a core, idle | median ms to stdout | 99th percentile |\n|---|---|---|---|")
        for topic_count in (1, 40):
            print(measure_quiet(binary, iggy, topic_count), flush=True)
