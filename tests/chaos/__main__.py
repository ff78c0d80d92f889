"""Strikes real instances and servers with faults while records flow, and then audits every record."""

import argparse
from pathlib import Path

from bench.__main__ import positive
from chaos.command import audited, main, new_parser
from chaos.storm import gathering_storm


def parse_options() -> argparse.Namespace:
    parser = new_parser("chaos", __doc__)
    parser.add_argument(
        "--faults", type=positive, default=500, help="at least one of each kind; default: 500"
    )
    parser.add_argument(
        "--seed", type=int, default=1, help="chooses the faults and their lengths; default: 1"
    )
    parser.add_argument("--instances", type=positive, default=3, help="exactly-once ones; default: 3")
    return parser.parse_args()


def run(options: argparse.Namespace, folder: Path) -> list[str]:
    with gathering_storm(options.binary, folder, options.instances, options.seed) as storm:
        try:
            storm.run(options.faults)
            storm.rig.drain()
        finally:
            print(f"\nSeed {options.seed}\n\n{storm.report()}\n{storm.rig.supervisor.report()}", flush=True)
        tears = storm.rig.servers.tears
        print(f"{sum(tears)} of {len(tears)} kills of ClickHouse left a token without its rows.", flush=True)
        return audited(storm.rig)


if __name__ == "__main__":
    main(parse_options(), run)
