import gzip

import numpy as np
import pytest
from svmatlas.core.errors import InvalidInput, TooLarge
from svmatlas.files import Layout, read_data

X = [[1, 0, 2], [0, 3, 0]]
CSR = {"data": [1, 2, 3], "indices": [0, 2, 1], "indptr": [0, 2, 3], "shape": [2, 3], "y": [1, -1]}


@pytest.fixture
def save_arrays(tmp_path):
    def save_arrays(**arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return tmp_path / "data.npz"

    return save_arrays


def test_dense_sparse_and_gzipped_archives_are_read(save_arrays):
    data = read_data(save_arrays(X=X, y=["a", "b"], n_train=1))
    assert (data.X.tolist(), data.X.dtype, data.y.tolist()) == (X, np.float64, ["a", "b"])
    path = save_arrays(**CSR)
    path.write_bytes(gzip.compress(path.read_bytes()))
    data = read_data(path)
    assert (data.X.toarray().tolist(), data.X.dtype, data.y.tolist()) == (X, np.float64, [1, -1])


def test_labels_may_be_absent(save_arrays):
    assert read_data(save_arrays(X=X), labeled=False).y is None
    assert read_data(save_arrays(X=X), like=Layout(3)).y is None
    assert read_data(save_arrays(X=X, y=[1, np.nan]), allow_unlabeled=True).unlabeled.tolist() == [False, True]
    with pytest.raises(InvalidInput, match="3 features and the model has 2"):
        read_data(save_arrays(X=X), like=Layout(2))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": X}, "no array 'y'"),
        ({"features": X}, "features"),
        ({"X": [1, 2], "y": [1, 2]}, "shape"),
        ({"X": X, "y": [1]}, "2 rows"),
        ({"X": X, "y": [1, np.nan]}, r"y\[1\]: the label is missing"),
        ({"X": [[1, np.inf]], "y": [1]}, r"X\[0, 1\] is inf"),
        ({"X": X, "y": np.array([1, None])}, "Python objects"),
        (CSR | {"indices": [0, 3, 1]}, "damaged"),
        (CSR | {"indptr": [0, 9, 0]}, "damaged"),
        (CSR | {"format": b"csc"}, "tocsr"),
    ],
)
def test_invalid_archive_is_rejected(save_arrays, arrays, message):
    with pytest.raises(InvalidInput, match=message):
        read_data(save_arrays(**arrays))


def test_feature_count_above_limit_is_rejected(save_arrays):
    with pytest.raises(TooLarge):
        read_data(save_arrays(**CSR | {"shape": [2, 2**31]}))


def test_npz_values_are_not_changed_silently(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, X=[[0], [2**53 + 1]], y=[0, 1])
    with pytest.raises(InvalidInput, match=f"{2**53 + 1} at row 1, column 0"):
        read_data(path)

    np.savez(path, data=[True] * 3, indices=[0, 0, 1], indptr=[0, 2, 3], shape=[2, 2], y=[0, 1])
    assert read_data(path).X.toarray().tolist() == [[1, 0], [0, 1]]

    np.savez(path, X=[[0], [1], [2]], y=["a", "nan", "b"])
    with pytest.raises(InvalidInput, match=r"'nan' in y\[1\] marks a missing label"):
        read_data(path)
    assert read_data(path, drop_missing=True).y.tolist() == ["a", "b"]
