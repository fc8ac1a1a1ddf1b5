import pytest
from pydantic import ValidationError

from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.preprocessing import PictureShape, Preprocessing


def info(*shape, dtype="float32"):
    return TensorInfo(name="images", shape=shape, dtype=dtype)


def test_one_number_stands_for_every_channel():
    settings = Preprocessing(scale=0.5, mean=1, deviation=[1, 2, 4])
    assert settings.gains_and_offsets() == ((0.5, 0.25, 0.125), (-1, -0.5, -0.25))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mean": [1, 2]}, "mean has 2 values"),
        ({"colour": "grey", "deviation": [1, 2, 3]}, "deviation has 3 values"),
        ({"deviation": 0}, "greater than 0"),
        ({"scale": float("nan")}, "finite"),
        ({"deviation": 1e-60}, "too large for float32"),
        ({"shorter_side": 256}, 'only to resize = "crop"'),
        ({"std": 1}, "Extra inputs"),
    ],
)
def test_bad_settings_are_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        Preprocessing(**fields)


def test_the_channel_axis_is_found():
    assert Preprocessing().picture_shape(info(2, 3, 5, 7)) == PictureShape(2, 3, 5, 7, False)
    assert Preprocessing().picture_shape(info(2, 5, 7, 3)) == PictureShape(2, 3, 5, 7, True)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (info(1, 1, 28, 28), '"grey" for one'),
        (info(1, 784), "NxCxHxW or NxHxWxC"),
        (info(1, 3, 8, 8, dtype="int64"), "uint8 or int8 pictures"),
        (info(1, 3, 300, 400), "at least 300"),
    ],
)
def test_an_input_that_cannot_take_the_pictures_is_explained(tensor, message):
    with pytest.raises(UsageError, match=message):
        Preprocessing(resize="crop", shorter_side=256).picture_shape(tensor)
