import numpy as np
import pytest

from edgeinfer.core.errors import DeviceError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.tensor_file import read_tensors, write_tensors


def infos_of(arrays):
    return [TensorInfo(name="t", shape=a.shape, dtype=a.dtype.name) for a in arrays]


def test_the_bytes_are_little_endian_and_in_c_order(tmp_path):
    write_tensors(tmp_path / "t", [np.array([[1, 2], [3, 4]], ">i2", order="F")])
    assert (tmp_path / "t").read_bytes() == (
        b"EITENSOR\1\0\0\0\1\0\0\0" + b"\x08\0\0\0\0\0\0\0" + b"\1\0\2\0\3\0\4\0"
    )


def test_scalars_bools_and_empty_tensors_come_back(tmp_path):
    arrays = [np.array(2.5, np.float32), np.zeros((2, 0), np.int64), np.array([True, False, True])]
    write_tensors(tmp_path / "t", arrays)
    for found, array in zip(read_tensors(tmp_path / "t", infos_of(arrays)), arrays, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)


def test_a_file_of_any_other_length_is_refused(tmp_path):
    arrays = [np.ones(3, np.float32), np.ones(2, np.int64)]
    path = tmp_path / "t"
    write_tensors(path, arrays)
    whole = path.read_bytes()
    for data in [whole + b"\0", *(whole[:length] for length in range(len(whole)))]:
        path.write_bytes(data)
        with pytest.raises(DeviceError, match="tensor file"):
            read_tensors(path, infos_of(arrays))
