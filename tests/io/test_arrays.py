"""Genotypes that arrive as arrays, not as files."""

import numpy as np
import pytest
from scipy import sparse

from skepistasis.marginal import scan

X = np.random.default_rng(0).binomial(2, 0.8, (200, 12)).astype(np.int8)
y = np.random.default_rng(1).normal(size=200)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_read_only_memory_map_gives_the_same_scan(tmp_path, dtype):
    np.save(tmp_path / "X.npy", X.astype(dtype))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    np.testing.assert_allclose(scan(mapped, y)["P"], scan(X.astype(float), y)["P"], rtol=1e-3)


def test_sparse_matrix_is_refused_clearly():
    with pytest.raises(TypeError, match="toarray"):
        scan(sparse.csr_array(X), y)
