import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_cl.quantization import Quantized, packed_bytes, quantize, stacked_values
from edge_cl.quantization.packing import pack, unpack

BITS = st.integers(2, 8)


@given(BITS, st.integers(0, 70), st.integers(0, 99))
def test_packing_is_exact_and_wastes_nothing(bits, count, seed):
    codes = np.random.default_rng(seed).integers(0, 2**bits, count, np.uint8)
    packed = pack(codes, bits)
    assert len(packed) == -(-count * bits // 8)
    np.testing.assert_array_equal(unpack(packed, bits, count), codes)


@given(BITS, st.integers(1, 4), st.integers(1, 3), st.integers(1, 600))
def test_matrices_read_together_have_the_values_of_each(bits, count, rows, width):
    matrices = np.random.default_rng(width).standard_normal((count, rows, width))
    stored = [quantize(matrix, bits) for matrix in matrices]
    np.testing.assert_array_equal(stacked_values(stored), [each.values() for each in stored])


def test_bit_order_is_least_significant_first():
    assert pack(np.array([1, 2, 7], np.uint8), 3) == bytes([0b11_010_001, 0b1])


@given(BITS, st.integers(0, 5), st.integers(1, 600), st.integers(-12, 12))
def test_size_is_as_promised_and_error_is_bounded_at_any_magnitude(bits, rows, width, exponent):
    matrix = np.random.default_rng(width).standard_normal((rows, width)) * 10.0**exponent
    stored = quantize(matrix, bits)
    assert len(stored.data) == packed_bytes(rows, width, bits)
    error = np.linalg.norm(Quantized(rows, width, bits, stored.data).values() - matrix)
    assert error <= 3 * 2.0**-bits * np.linalg.norm(matrix)


@pytest.mark.parametrize(("bits", "best"), [(2, 0.1188), (3, 0.0374), (4, 0.0115), (5, 0.0035)])
def test_error_matches_the_best_even_grid_for_gaussian_values(bits, best):
    matrix = np.random.default_rng(0).standard_normal((50, 512))
    assert np.mean((quantize(matrix, bits).values() - matrix) ** 2) < 1.03 * best


def test_a_large_group_does_not_coarsen_a_small_one():
    row = np.random.default_rng(0).standard_normal((1, 512)) * np.repeat([1e3, 1e-3], 256)
    assert np.abs(quantize(row, 4).values() - row)[0, 256:].max() < 1e-3


def test_zeros_stay_zero():
    assert not quantize(np.zeros((2, 9)), 3).values().any()


@pytest.mark.parametrize(("value", "bits"), [(1.0, 1), (1.0, 9), (np.nan, 4), (np.inf, 4)])
def test_bad_input_is_refused(value, bits):
    with pytest.raises(ValueError, match=r"bits must|finite"):
        quantize(np.full((1, 4), value), bits)
