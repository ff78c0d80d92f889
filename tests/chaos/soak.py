"""Runs one process through schema changes and guest restarts, and checks that what it holds stays flat."""

import argparse
import json
import subprocess
import time
from pathlib import Path

from bench.__main__ import positive
from chaos import resources
from chaos.command import audited, main, new_parser
from chaos.instances import Instance
from chaos.pipelines import Pipeline
from chaos.records import Records, RunFailed
from chaos.rig import Rig, running_rig
from harness.system import say

_VERSIONS = 120
_LEAST_SECONDS_PER_VERSION = 5
_RESTART = "trying again on a new instance"


def parse_options() -> argparse.Namespace:
    parser = new_parser("soak", __doc__)
    parser.add_argument("--minutes", type=positive, default=30, help="default: 30")
    parser.add_argument("--rate", type=positive, default=500, help="records a second; default: 500")
    parser.add_argument(
        "--same-width",
        action="store_true",
        help="reuse two columns, to tell a leak from the cost of wider rows",
    )
    return parser.parse_args()


def changes(rig: Rig, instance: Instance) -> dict[str, int]:
    """So far, as the servers and the log show them."""
    servers, name = rig.servers, rig.pipelines[0].name
    columns = f"SELECT count(*) FROM information_schema.columns WHERE table_name = '{name}'"
    return {
        "source schema versions": len(servers.registry.schemas.ids(f"{rig.source.topic.name}-value")),
        "schema versions of the Kafka sink": len(servers.registry.schemas.ids(f"{name}-value")),
        "columns in ClickHouse": len(servers.clickhouse.columns(name)),
        "columns in Postgres": int(servers.database.sql(columns)),
        "guest restarts": instance.said().count(_RESTART),
    }


def watch(rig: Rig, instance: Instance, minutes: int, widens: bool, log: Path) -> list[resources.Sample]:
    """Samples once a second, and requires new guests, versions and, if it widens, columns in each minute."""
    process, samples = instance.process, []
    first = before = changes(rig, instance)
    began, cpu_before = time.monotonic(), instance.metric("process_cpu_seconds_total")
    for minute in range(1, minutes + 1):
        while time.monotonic() < began + 60 * minute:
            if process.poll() is not None:
                raise RunFailed(f"the process exited.\n{rig.supervisor.report()}")
            samples.append(resources.sample(process.pid))
            time.sleep(1)
        log.write_text(json.dumps(samples))
        now = changes(rig, instance)
        expected = [name for name in now if widens or not name.startswith("columns")]
        if still := [name for name in expected if now[name] <= before[name]]:
            raise RunFailed(f"in minute {minute} there were no new {', '.join(still)}")
        before = now
        say(f"minute {minute}: {', '.join(f'{value:.0f} {name}' for name, value in samples[-1].items())}")
    cores = (instance.metric("process_cpu_seconds_total") - cpu_before) / (time.monotonic() - began)
    print(f"\nIn {minutes} min, on {cores:.2f} cores:")
    print(*(f"- {name}: from {first[name]:,} to {before[name]:,}" for name in first), sep="\n", flush=True)
    return samples


def run(options: argparse.Namespace, folder: Path) -> list[str]:
    # Every second version adds a column, and each minute needs one.
    seconds = min(max(options.minutes * 60 // _VERSIONS, _LEAST_SECONDS_PER_VERSION), 20)
    records = Records(options.rate * seconds, 2) if options.same_width else Records(options.rate * seconds)
    with running_rig(options.binary, folder, records, options.rate) as rig:
        pipeline = Pipeline("exactly_once", rig.servers, rig.source, folder)
        pipeline.add_trapping_guest()
        # What a process has used to compile its components would hide later growth.
        subprocess.run([options.binary, "check", pipeline.write()], capture_output=True, check=True)
        rig.run(pipeline, 1, {})
        rig.feed.start()
        rig.await_progress()
        [instance] = rig.supervisor.instances
        samples = watch(rig, instance, options.minutes, not options.same_width, folder / "samples.json")
        trends = resources.trends(samples)
        print(f"\n{resources.table(trends)}", flush=True)
        rig.drain()
        failures = [
            f"{each.name} grew from {each.early:.0f} to {each.late:.0f}"
            for each in trends
            if not each.is_flat
        ]
        if rig.supervisor.exits:
            failures.append(rig.supervisor.report())
        return failures + audited(rig)


if __name__ == "__main__":
    main(parse_options(), run)
