"""The suites. Each has a `run(settings)` that prints Markdown."""
