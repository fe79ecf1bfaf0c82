"""The schema of each kind of record. Every peer's schema is derived from these."""

import pyarrow as pa

# No offset is written, because that is the form which every peer parses on its fast path.
TIMESTAMP = pa.timestamp("us")

FLAT = pa.schema(
    {
        "id": pa.int64(),
        "created_at": TIMESTAMP,
        "user_id": pa.int64(),
        "session": pa.string(),
        "event": pa.string(),
        "country": pa.string(),
        "city": pa.string(),
        "store_id": pa.int64(),
        "quantity": pa.int64(),
        "amount": pa.float64(),
        "paid": pa.bool_(),
        "url": pa.string(),
        "coupon": pa.string(),
        "note": pa.string(),
    }
)

_ADDRESS = pa.struct({"country": pa.string(), "city": pa.string(), "lat": pa.float64(), "lon": pa.float64()})
_ITEM = pa.struct({"sku": pa.string(), "quantity": pa.int64(), "price": pa.float64(), "coupon": pa.string()})

NESTED = pa.schema(
    {
        "id": pa.int64(),
        "created_at": TIMESTAMP,
        "event": pa.string(),
        "customer": pa.struct({"id": pa.int64(), "session": pa.string(), "address": _ADDRESS}),
        "items": pa.list_(_ITEM),
        "tags": pa.list_(pa.string()),
        "paid": pa.bool_(),
        "note": pa.string(),
    }
)

SPARSE_KINDS = {
    "count": pa.int64(),
    "ratio": pa.float64(),
    "city": pa.string(),
    "token": pa.string(),
    "flag": pa.bool_(),
}
SPARSE = pa.schema({f"{kind}_{n:02}": type_ for n in range(40) for kind, type_ in SPARSE_KINDS.items()})

BY_NAME = {"flat": FLAT, "nested": NESTED, "sparse": SPARSE}
