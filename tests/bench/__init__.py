"""The benchmarks. `docs/benchmarks.md` gives the method."""
