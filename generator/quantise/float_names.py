"""The record, in a quantised model's metadata, of the float tensor behind each added one."""

from onnx import ModelProto
from pydantic import BaseModel, ValidationError

from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import Versioned, refuse_newer

_KEY = "edgeinfer.float_names"
_FORMAT_VERSION = 1


class _Record(BaseModel):
    format_version: int = _FORMAT_VERSION
    tensors: dict[str, str]


def record_float_names(model: ModelProto, names: dict[str, str]) -> None:
    model.metadata_props.add(key=_KEY, value=_Record(tensors=names).model_dump_json())


def recorded_float_names(model: ModelProto) -> dict[str, str] | None:
    text = next((each.value for each in model.metadata_props if each.key == _KEY), None)
    if text is None:
        return None
    what = f"The model's metadata {_KEY}"
    try:
        refuse_newer(Versioned.model_validate_json(text).format_version, _FORMAT_VERSION, what)
        return _Record.model_validate_json(text).tensors
    except ValidationError as error:
        raise UsageError(f"{what} is damaged. Build the bundle again.") from error
