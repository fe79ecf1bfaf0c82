"""Benchmarks of cloudfiles-cli beside other engines. Start them with `benches/run`."""
