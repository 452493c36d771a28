import struct

import cv2
import numpy as np
import pytest
import torch

from vidrec import InputError
from vidrec.io.flo import read_flo, write_flo


@pytest.mark.parametrize("size", [(1, 1), (5, 7)])
def test_files_are_those_of_opencv(size, tmp_path):
    flow = torch.randn(2, *size, generator=torch.Generator().manual_seed(0))
    write_flo(tmp_path / "ours.flo", flow)
    cv2.writeOpticalFlow(str(tmp_path / "theirs.flo"), flow.permute(1, 2, 0).contiguous().numpy())
    assert (tmp_path / "ours.flo").read_bytes() == (tmp_path / "theirs.flo").read_bytes()
    assert torch.equal(read_flo(tmp_path / "theirs.flo"), flow)


def test_unknown_vectors(tmp_path):
    flow = torch.tensor([[[1.0, torch.nan, 2e9, 4.0]], [[1.0, 2.0, 3.0, -torch.inf]]])
    write_flo(tmp_path / "f.flo", flow)
    assert flow[0, 0, 1].isnan()  # the caller's tensor is untouched
    assert read_flo(tmp_path / "f.flo").isnan().tolist() == [[[False, True, True, True]]] * 2
    assert cv2.readOpticalFlow(str(tmp_path / "f.flo"))[0, 1, 0] > 1e9


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"\x89PNG" + bytes(20), "not a .flo file"),
        (b"PIEH" + struct.pack("<ii", 2, 3) + bytes(47), "cut off"),
        (b"PIEH" + struct.pack("<ii", 2**30, 2**30), "cut off"),
        (b"PIEH" + struct.pack("<ii", 2, 3) + bytes(49), "damaged"),
        (b"PIEH" + struct.pack("<ii", -2, -3) + bytes(48), "damaged"),
    ],
)
def test_bad_files_are_named(data, reason, tmp_path):
    if data is not None:
        (tmp_path / "f.flo").write_bytes(data)
    with pytest.raises(InputError, match=f"f.flo: .*{reason}"):
        read_flo(tmp_path / "f.flo")


def test_middleburys_own_file(real):
    path = real / "middlebury/other-gt-flow/RubberWhale/flow10.flo"
    theirs = cv2.readOpticalFlow(str(path))
    theirs[(np.abs(theirs) > 1e9).any(2)] = np.nan
    assert np.isnan(theirs).any()
    np.testing.assert_array_equal(read_flo(path).permute(1, 2, 0), theirs)
