"""Typed records, before they are written in any format."""

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.random import Generator

from . import values as v

STORES = 1_000


def flat(rng: Generator, first_id: int, rows: int) -> pl.DataFrame:
    ids = pl.Series(np.arange(first_id, first_id + rows))
    page = v.skewed(rng, rows, v.WORDS) + "/" + v.integers(rng, rows, 1, 100_000).cast(pl.String)
    return pl.DataFrame(
        {
            "id": ids,
            "created_at": v.timestamps(rng, ids),
            "user_id": v.integers(rng, rows, 1, 5_000_000),
            "session": v.tokens(rng, rows, 24),
            "event": v.skewed(rng, rows, v.EVENTS),
            "country": v.skewed(rng, rows, v.COUNTRIES),
            "city": v.with_nulls(rng, v.skewed(rng, rows, v.CITIES), 0.05),
            "store_id": v.integers(rng, rows, 0, STORES),
            "quantity": v.integers(rng, rows, 1, 20),
            "amount": v.with_nulls(rng, v.prices(rng, rows), 0.03),
            "paid": v.flags(rng, rows, 0.7),
            "url": "https://shop.example/" + page,
            "coupon": _coupons(rng, rows),
            "note": v.with_nulls(rng, v.sentences(rng, rows), 0.2),
        }
    )


def nested(rng: Generator, first_id: int, rows: int) -> pl.DataFrame:
    ids = pl.Series(np.arange(first_id, first_id + rows))
    address = _struct(
        country=v.skewed(rng, rows, v.COUNTRIES),
        city=v.with_nulls(rng, v.skewed(rng, rows, v.CITIES), 0.05),
        lat=v.degrees(rng, rows, 90),
        lon=v.degrees(rng, rows, 180),
    )
    item_offsets, tag_offsets = _offsets(rng, rows, 6), _offsets(rng, rows, 3)
    item_count = item_offsets[-1].as_py()
    items = _struct(
        sku="SKU-" + v.integers(rng, item_count, 10_000, 60_000).cast(pl.String),
        quantity=v.integers(rng, item_count, 1, 20),
        price=v.prices(rng, item_count),
        coupon=_coupons(rng, item_count),
    )
    tags = v.skewed(rng, tag_offsets[-1].as_py(), v.WORDS[:50])
    return pl.DataFrame(
        {
            "id": ids,
            "created_at": v.timestamps(rng, ids),
            "event": v.skewed(rng, rows, v.EVENTS),
            "customer": _struct(
                id=v.integers(rng, rows, 1, 5_000_000), session=v.tokens(rng, rows, 24), address=address
            ),
            "items": pl.Series(pa.LargeListArray.from_arrays(item_offsets, items.to_arrow())),
            "tags": pl.Series(pa.LargeListArray.from_arrays(tag_offsets, tags.to_arrow())),
            "paid": v.flags(rng, rows, 0.7),
            "note": v.with_nulls(rng, v.sentences(rng, rows), 0.2),
        }
    )


def _coupons(rng: Generator, rows: int) -> pl.Series:
    return v.with_nulls(rng, "SAVE" + v.integers(rng, rows, 5, 50).cast(pl.String), 0.7)


def _struct(**fields: pl.Series) -> pl.Series:
    return pl.DataFrame(fields).to_struct()


def _offsets(rng: Generator, rows: int, longest: int) -> pa.Array:
    return pa.array(np.concatenate([[0], rng.integers(0, longest + 1, rows).cumsum()]))
