"""The results as Markdown, ready for `docs/benchmarks.md`."""

import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from bench.jobs import SHREDDER, Job


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.machine()
    load = os.getloadavg()[0]
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}; load {load:.1f} at the start"


def spread(values: Iterable[float], digits: int) -> str:
    """The median, then the lowest and the highest."""
    ordered = sorted(values)
    if len(ordered) == 1:
        return f"{ordered[0]:.{digits}f}"
    return f"{median(ordered):.{digits}f} ({ordered[0]:.{digits}f}–{ordered[-1]:.{digits}f})"


def table(jobs: list[Job]) -> str:
    """Ratios are taken within each round, where the machine's noise is most alike."""
    by_key = {(job.program, job.threads): job for job in jobs}
    lines = [
        "| program | threads | MB per CPU-second | × shredder | wall seconds | × one thread | peak MiB |",
        "|---|---|---|---|---|---|---|",
    ]
    for job in jobs:
        megabytes = job.weblog.text.stat().st_size / 1e6
        against_peer = against_one = ""
        if (peer := by_key.get((SHREDDER, job.threads))) and peer is not job:
            pairs = zip(peer.samples, job.samples, strict=False)
            against_peer = spread((theirs.cpu_seconds / ours.cpu_seconds for theirs, ours in pairs), 2)
        if (single := by_key.get((job.program, 1))) and single is not job:
            pairs = zip(single.samples, job.samples, strict=True)
            against_one = spread((one.wall_seconds / many.wall_seconds for one, many in pairs), 2)
        cells = [
            job.program,
            str(job.threads),
            spread((megabytes / sample.cpu_seconds for sample in job.samples), 0),
            against_peer,
            spread((sample.wall_seconds for sample in job.samples), 2),
            against_one,
            spread((sample.peak_bytes / 2**20 for sample in job.samples), 0),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    lines += [f"\n{job.program}, threads {job.threads}: {job.fault}." for job in jobs if job.fault]
    return "\n".join(lines)
