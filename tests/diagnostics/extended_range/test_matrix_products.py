"""Singular values of long matrix products."""

import numpy as np
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

from rnnlab.diagnostics.extended_range.matrix_products import MatrixProduct
from tests.diagnostics.oracle import sample_orthogonal


@given(st.lists(st.floats(-3, 1), min_size=1, max_size=7), st.integers(1, 400), st.integers(0, 99))
def test_product_singular_values_span_any_range(log_diagonal, factor_count, seed):
    """Each factor is Uᵀ D V, where U is the previous factor's V, so the singular values are powers of D."""
    size = len(log_diagonal)
    bases = [sample_orthogonal(size, seed + index) for index in range(3)]
    product = MatrixProduct(size, size)
    for index in range(factor_count):
        u = bases[index % 3]
        v = bases[(index + 1) % 3]
        product.append_factor(product.directions @ u.T * np.exp(log_diagonal) @ v)
    assert_allclose(
        product.compute_log_singular_values(), factor_count * np.sort(log_diagonal)[::-1], atol=1e-5
    )
