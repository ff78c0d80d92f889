"""The peer of "weblog to Parquet": Polars slices each line, and streams the rows to a snappy file."""

import sys

import polars as pl

from harness.weblog import COLUMNS


def typed(cell: pl.Expr, kind: str) -> pl.Expr:
    match kind:
        case "string":
            return cell.str.strip_chars_end(" ")
        case "time":
            return cell.str.to_datetime("%Y-%m-%d-%H.%M.%S%.6f", time_unit="us", time_zone="UTC")
        case "boolean":
            return cell == "J"
    return cell.cast(pl.Int64 if kind == "long" else pl.Int32)


def convert(text: str, output: str) -> None:
    line, columns, start = pl.col("line"), [], 0
    for name, kind, width in COLUMNS:
        columns.append(typed(line.str.slice(start, width), kind).alias(name))
        start += width
    lines = pl.scan_csv(text, has_header=False, separator="\x1f", quote_char=None, schema={"line": pl.String})
    lines.filter(~line.str.starts_with("*")).select(columns).sink_parquet(output, compression="snappy")


if __name__ == "__main__":
    convert(*sys.argv[1:])
