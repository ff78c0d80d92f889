"""Components that are not built in, for a pipeline's `connectors`."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
UNRULY = REPOSITORY / "tests/components/unruly.wasm"
PROBE = REPOSITORY / "tests/components/http_probe.wasm"
STRANGERS = {"connectors": {"unruly": {"path": UNRULY}, "probe": {"path": PROBE}}}


def from_lines(folder, lines):
    (folder / "in.txt").write_text("".join(f"{line}\n" for line in lines))
    return {"source": {"file": {"path": "in.txt"}}}
