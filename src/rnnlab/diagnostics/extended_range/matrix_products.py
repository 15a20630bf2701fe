"""Long matrix products by repeated QR factorization: growth rates, and singular values of any range."""

import numpy as np

# An entry of R that is this small relative to its column is rounding error, and is set to zero.
RANK_TOLERANCE = 1e-14
# One SVD yields the singular values in a band of this width, and includes a margin on both sides. In nats.
SVD_BAND_WIDTH = 7.0
SVD_BAND_MARGIN = 14.0
TRANSIENT_DIVISOR = 5  # the first fifth of the factors is excluded while the directions converge


class MatrixProduct:
    """The product of K orthonormal directions `[K, N]` and a sequence of `[N, N]` matrices.

    It is stored as `(diag(exp(log_scales)) @ unit_rows).T @ directions`. The initial directions are random,
    because a coordinate axis could coincide with a dead unit.

    Attributes:
        directions: `[K, N]`, the orthonormal directions after the latest factor.
        log_growth: The `[K]` growth of each direction for each factor so far, in nats.
    """

    def __init__(self, direction_count: int, dimension: int) -> None:
        random_matrix = np.random.default_rng(0).normal(size=(dimension, direction_count))
        self.directions = np.linalg.qr(random_matrix).Q.T
        self.log_growth: list[np.ndarray] = []
        self._log_scales = np.zeros(direction_count)
        self._unit_rows = np.eye(direction_count)
        self._original_indices = np.arange(direction_count)

    @property
    def factor_count(self) -> int:
        """The number of matrices in the product."""
        return len(self.log_growth)

    def append_factor(self, mapped_directions: np.ndarray) -> None:
        """Multiply by one more matrix, given `mapped_directions = directions @ matrix`."""
        with np.errstate(divide="ignore"):
            # Sort by magnitude, or a direction that outgrows another would leave two rows nearly parallel.
            order = np.argsort(-self._log_scales - np.log(np.abs(mapped_directions).max(1)), kind="stable")
        self._original_indices = self._original_indices[order]
        q, r = np.linalg.qr(mapped_directions[order].T)
        magnitudes = np.abs(r)
        magnitudes[magnitudes < RANK_TOLERANCE * magnitudes.max(0)] = 0
        with np.errstate(divide="ignore"):
            log_magnitudes = np.log(magnitudes)
            log_weights = log_magnitudes + self._log_scales[order]
            row_offsets = np.nan_to_num(log_weights.max(1), neginf=0)
            rows = np.copysign(np.exp(log_weights - row_offsets[:, None]), r) @ self._unit_rows[order]
            row_norms = np.linalg.norm(rows, axis=1)
            self._log_scales = row_offsets + np.log(row_norms)
        self.directions = q.T
        self._unit_rows = rows / np.where(row_norms > 0, row_norms, 1)[:, None]
        self.log_growth.append(log_magnitudes.diagonal()[np.argsort(self._original_indices)])

    def compute_lyapunov_exponents(self) -> np.ndarray:
        """Return each direction's mean growth after the transient, in nats per factor, in descending order."""
        transient_length = self.factor_count // TRANSIENT_DIVISOR
        return np.sort(np.mean(self.log_growth[transient_length:], axis=0))[::-1]

    def compute_log_singular_values(self) -> np.ndarray:
        """Return the natural logarithms of the singular values, in descending order.

        A single SVD would lose all values below 1e-16 of the largest. With its rows sorted by scale and made
        lower triangular, the matrix is block diagonal up to terms that decay with the ratio of the scales. So
        each band of scales needs an SVD of only itself and its neighbors.
        """
        nonzero_count = np.isfinite(self._log_scales).sum()
        order = np.argsort(-self._log_scales)[:nonzero_count]
        log_scales = self._log_scales[order]
        lower_triangle = np.linalg.qr(self._unit_rows[order].T).R.T
        band_offsets = np.array([-SVD_BAND_MARGIN, SVD_BAND_WIDTH, SVD_BAND_WIDTH + SVD_BAND_MARGIN])
        log_singular_values = np.full(len(self._log_scales), -np.inf)
        band_start = 0
        while band_start < len(log_scales):
            band_scale = log_scales[band_start]
            block_start, band_stop, block_stop = np.searchsorted(-log_scales, band_offsets - band_scale)
            block = slice(block_start, block_stop)
            scaled_block = np.exp(log_scales[block] - band_scale)[:, None] * lower_triangle[block, block]
            with np.errstate(divide="ignore"):
                block_logs = np.log(np.linalg.svd(scaled_block, compute_uv=False))
            band_logs = block_logs[band_start - block_start : band_stop - block_start]
            log_singular_values[band_start:band_stop] = band_scale + band_logs
            band_start = band_stop
        return np.sort(log_singular_values)[::-1]
