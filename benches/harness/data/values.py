"""Columns of random values. Each row is drawn afresh: repeated blocks would flatter compression."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.random import Generator

_SYLLABLES = [consonant + vowel for consonant in "bdklmnrst" for vowel in "aeo"]
WORDS = ["".join(parts) for length in (2, 3) for parts in product(_SYLLABLES, repeat=length)][::4]
EVENTS = ["view", "click", "search", "add_to_cart", "checkout", "purchase", "refund", "sign_up"]
COUNTRIES = ["US", "DE", "BR", "JP", "IN", "FR", "GB", "PL", "MX", "KR", "SE", "TR", "NG", "AU", "CA", "ES"]
CITIES = ["Austin", "Berlin", "São Paulo", "東京", "Mumbai", "Orléans", "Kraków", "Київ", "서울", "Malmö"]
CITIES += [word.title() for word in WORDS[::13]]

_AWKWARD_WORDS = ['"as is"', "C:\\temp", "tab\there", "two\nlines", "café", "naïve,", "配送", "🎁", "R&D <b>"]
_EPOCH_MICROS = 1_735_689_600_000_000


def uniform(rng: Generator, rows: int, choices: Sequence[str]) -> pl.Series:
    return pl.Series(choices).gather(rng.integers(0, len(choices), rows))


def skewed(rng: Generator, rows: int, choices: Sequence[str]) -> pl.Series:
    """Early choices are far more common than late ones, as in real categories."""
    return pl.Series(choices).gather((rng.random(rows) ** 3 * len(choices)).astype(np.int64))


def integers(rng: Generator, rows: int, low: int, high: int) -> pl.Series:
    return pl.Series(rng.integers(low, high, rows))


def prices(rng: Generator, rows: int) -> pl.Series:
    return pl.Series(rng.lognormal(3.5, 1.2, rows).round(2))


def degrees(rng: Generator, rows: int, limit: int) -> pl.Series:
    return pl.Series(rng.uniform(-limit, limit, rows).round(5))


def flags(rng: Generator, rows: int, share: float) -> pl.Series:
    return pl.Series(rng.random(rows) < share)


def tokens(rng: Generator, rows: int, length: int) -> pl.Series:
    """Random hexadecimal text, which no dictionary helps with."""
    digits = pa.py_buffer(rng.bytes(rows * length // 2).hex().encode())
    array = pa.Array.from_buffers(pa.binary(length), rows, [None, digits])
    return pl.Series(array.cast(pa.binary()).cast(pa.string()))


def timestamps(rng: Generator, ids: pl.Series) -> pl.Series:
    """Times that rise with the id, a little out of order."""
    micros = ids * 50_000 + integers(rng, len(ids), 0, 2_000_000) + _EPOCH_MICROS
    return micros.cast(pl.Datetime("us"))


def sentences(rng: Generator, rows: int) -> pl.Series:
    """Three to eight words. About a fifth of the sentences hold an escape or non-ASCII text."""
    words = [skewed(rng, rows, WORDS) for _ in range(2)]
    words.append(uniform(rng, rows, _AWKWARD_WORDS).zip_with(flags(rng, rows, 0.2), skewed(rng, rows, WORDS)))
    words += [with_nulls(rng, skewed(rng, rows, WORDS), 0.5) for _ in range(5)]
    return pl.select(pl.concat_str(words, separator=" ", ignore_nulls=True)).to_series()


def with_nulls(rng: Generator, column: pl.Series, share: float) -> pl.Series:
    return pl.select(pl.when(flags(rng, len(column), 1 - share)).then(column)).to_series()
