"""A model file with impossible sizes or values is rejected before it is used."""

import io
import json
import zipfile

import numpy as np
import pytest
import svmatlas as sa


@pytest.fixture(params=[sa.Linear(), sa.RBF(0.5)], ids=["linear", "rbf"])
def members(request, tmp_path):
    solution = sa.solve(sa.SoftMargin([[0.0, 1.0], [1.0, 3.0], [4.0, 0.0]], [0, 0, 1], kernel=request.param))
    sa.save(solution, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def load_members(path, members, declared_size=None):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        if declared_size:
            archive.getinfo("0.npy").file_size = declared_size
    return sa.load(path)


@pytest.mark.parametrize("dtype", ["<f8", "<U0"])
def test_array_header_must_match_the_member(members, tmp_path, dtype):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": (10**12,)})
    with pytest.raises(sa.InvalidInput, match="1,000,000,000,000 entries"):
        load_members(tmp_path / "edited", members | {"0.npy": header.getvalue()})


def test_expanded_size_is_limited(members, tmp_path):
    with pytest.raises(sa.TooLarge, match="expands"):
        load_members(tmp_path / "edited", members, declared_size=8 * 10**12)


def test_nan_is_rejected(members, tmp_path):
    header = json.loads(members["model.json"])
    fields = header["content"]["fields"]["predictor"]["fields"]
    name = (fields["w"] or fields["coef"])["array"]
    np.save(output := io.BytesIO(), np.load(io.BytesIO(members[name])) * np.nan)
    with pytest.raises(sa.InvalidInput, match="holds NaN"):
        load_members(tmp_path / "edited", members | {name: output.getvalue()})
    fields["b"] = {"float": "nan"}
    with pytest.raises(sa.InvalidInput, match=r"Model\.b holds NaN"):
        load_members(tmp_path / "edited", members | {"model.json": json.dumps(header)})
