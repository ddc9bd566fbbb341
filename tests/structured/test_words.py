import numpy as np
import pytest

from boxseek.common.errors import DataError
from boxseek.methods.structured.words import assign_words, describe, learn_codebook


def test_two_textures_get_different_words():
    y, x = np.indices((48, 160))
    stripes = np.where(x < 80, x // 4 % 2, y // 4 % 2) * 200
    noisy = stripes + np.random.default_rng(0).integers(20, size=stripes.shape)
    described = describe(np.dstack([noisy] * 3).astype(np.uint8))
    codebook = learn_codebook([described], 1, words=8, samples=500)
    column, row, word = assign_words(described, codebook, grid=8).T
    assert set(column) == set(row) == set(range(8))
    assert not set(word[column < 2]) & set(word[column > 5])


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3)])
def test_blank_slivers_are_described_but_make_no_codebook(shape):
    described = describe(np.zeros(shape, np.uint8))
    assert described.sift.shape == (len(described.position), 128)
    with pytest.raises(DataError, match="too few"):
        learn_codebook([described], 1, words=8)
