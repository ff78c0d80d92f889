"""The decoder that `connector new` makes, in each language."""

import json
import subprocess
from pathlib import Path

from bench.measure import BenchmarkFailed, Sample, first_line, measure, scratch
from bench.report import spread
from harness.system import say

# Enough for the start not to count.
LINES = {"rust": 5_000_000, "python": 200_000, "js": 200_000}


def _run(binary: Path, project: Path, lines: int) -> Sample:
    sample = measure([binary, "run", "many.yaml", "--threads", 1, "--summary-json", "summary"], project)
    if json.loads((project / "summary").read_text())["sinks"]["out"]["written"] != lines:
        raise BenchmarkFailed(f"the decoder in {project.name} lost rows")
    return sample


def table(binary: Path, repeats: int) -> str:
    rows = [
        "\n### Connectors in each language\n",
        "| language | component, MB | first start, s | later starts, ms "
        "| thousand lines a CPU-second | peak MiB |",
        "|---|---|---|---|---|---|",
    ]
    for language, lines in LINES.items():
        with scratch() as name:
            say(f"building a decoder in {language}")
            project = Path(name, language)
            for command in (["new", language, "--kind", "decoder", "--lang", language], ["build", language]):
                subprocess.run(
                    [binary, "connector", *command], cwd=name, check=True, stdout=subprocess.DEVNULL
                )
            start: list[object] = [binary, "run", "pipeline.yaml"]
            cold = measure(start, project, {"COFFERDAM_CACHE_DIR": project / "cache"})
            warm = [first_line(start, project)[0] * 1000 for _ in range(repeats + 1)][1:]
            (project / "many.txt").write_text("".join(f"{n},name number {n}\n" for n in range(lines)))
            pipeline = (project / "pipeline.yaml").read_text().replace("input.txt", "many.txt")
            (project / "many.yaml").write_text(pipeline.replace("stdout", "discard"))
            samples = [_run(binary, project, lines) for _ in range(repeats)]
            cells = [
                language,
                f"{(project / f'{language}.wasm').stat().st_size / 1e6:.1f}",
                f"{cold.wall_seconds:.0f}",
                spread(warm, 0),
                spread((lines / 1000 / sample.cpu_seconds for sample in samples), 0),
                spread((sample.peak_bytes / 2**20 for sample in samples), 0),
            ]
            rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)
