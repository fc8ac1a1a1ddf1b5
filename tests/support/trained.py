"""The trained built-in models, and real photos for them."""

from functools import cache

import pytest
import skimage.data
from PIL import Image

from edgeinfer.checking.reference.pictures import preprocess
from edgeinfer.core.errors import ToolError
from edgeinfer.generator.frontend.builtin import builtin_model
from tests.support.vision import model_input

# scikit-image's photos and their ImageNet classes: Egyptian cat and espresso.
PHOTO_CLASSES = {"chelsea": 285, "coffee": 967}


@cache
def trained(name):
    try:
        return builtin_model(name)
    except ToolError as error:
        pytest.skip(f"the trained weights are out of reach: {error}")


def photo_feeds(builtin, photo):
    image = Image.fromarray(getattr(skimage.data, photo)())
    return {"input": preprocess(image, builtin.preprocessing, model_input(224, 224))}
