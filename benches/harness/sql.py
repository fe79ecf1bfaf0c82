"""SQL text."""

from pathlib import Path


def literal(value: str | Path) -> str:
    return "'" + str(value).replace("'", "''") + "'"
