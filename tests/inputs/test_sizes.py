"""Sizes as they are typed."""

import math

import numpy as np
import pytest

from edge_cl import BadArgument
from edge_cl.inputs.sizes import format_size, parse_size

SIZES = {
    256_000: ["256k", "256K", "256 KB", "256kb", "0.256MB", ".256 M", " 256000 ", "256000 bytes"],
    262_144: ["256KiB", "256 kib", "256Ki", "0.25MiB", "256\xa0KiB", "262144B", 262_144, 262_144.0],
    1_500_000: ["1.5MB", "1.50 MB", "1.5000MB", np.int32(1_500_000)],
    2**30: ["1GiB", "1024 MiB"],
}
UNCLEAR_SIZES = [
    *("1,5MB", "1,500kB", "1.500kB", "65.536", "65,536", "1 024", "1'024", "1_024", "1e6", "0x100"),
    *("", "MB", "-1MB", "1MB extra", "1 Mo", "1Mbit", "1TB", "9" * 5000, "nan"),
    *(-1, 0.25, math.inf, math.nan, True, None, b"256"),
]


@pytest.mark.parametrize("size_bytes", SIZES)
def test_sizes_have_one_meaning(size_bytes):
    assert {parse_size(spelling) for spelling in SIZES[size_bytes]} == {size_bytes}
    assert parse_size(format_size(size_bytes)) == pytest.approx(size_bytes, rel=0.005)


@pytest.mark.parametrize("size", UNCLEAR_SIZES, ids=lambda size: repr(size)[:12])
def test_unclear_sizes_are_refused(size):
    with pytest.raises(BadArgument, match="write "):
        parse_size(size)
