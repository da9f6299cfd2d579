"""Speed benchmarks and long training runs; see docs/benchmarks.md."""
