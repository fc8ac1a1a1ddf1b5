"""Runs a model in this process."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Sequence
from ctypes import addressof, byref, c_char_p, c_int, c_int64, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from edgeinfer.core.binding.library import MAX_THREADS, Library, PredictOptions
from edgeinfer.core.binding.prediction import Prediction, Question, labels_of, whole_number
from edgeinfer.core.errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import NDArray

# edgeinfer_detection
_DETECTION = np.dtype([("box", "f4", 4), ("score", "f4"), ("class", "i4"), ("candidate", "i4")])


class _Handles:
    """Apart from the engine, so that they can be freed once it has been collected."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.weights, self.context, self.predictor = c_void_p(), c_void_p(), c_void_p()

    def free(self) -> None:
        for name in ("predictor", "context", "weights"):
            handle = getattr(self, name)
            if handle:
                getattr(self.library, f"{name}_free")(handle)
                handle.value = None


class NativeEngine:
    """Inferences take turns. An update of the weights does not hold them up."""

    def __init__(
        self, library: Library, name: str, weights: str | os.PathLike[str], threads: int | None
    ) -> None:
        self._library, self._name = library, name
        self._threads = 0 if threads is None else whole_number("threads", threads, 1, MAX_THREADS)
        self._outputs, self._labels = library.tensors("output"), library.labels()
        self._task, self._varies = library.task_name(), library.varies()
        self._handles = _Handles(library)
        self._inferring, self._updating = threading.Lock(), threading.Lock()
        self._free = weakref.finalize(self, self._handles.free)
        # At exit a daemon thread may still be inferring.
        self._free.atexit = False
        if status := library.weights_load(_path(weights), byref(self._handles.weights)):
            raise library.error(status, f"{name} refused to run with {os.fspath(weights)}")
        self._context()
        _ENGINES.add(self)

    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """`inputs` are dense, and have the model's shapes and types."""
        inputs = [array if array.flags.aligned else array.copy() for array in inputs]
        if self._varies:
            return self._run_at_their_sizes(inputs)
        outputs = [np.empty(each.shape, each.dtype) for each in self._outputs]
        with self._inferring:
            self._check(self._library.run(self._context(), _pointers(inputs), _pointers(outputs)))
        return outputs

    def predict(self, question: Question) -> Prediction:
        library, predictor, frame = self._library, self._handles.predictor, question.frame
        options = PredictOptions(question.confidence, question.iou, (c_int * 4)(*question.region))
        found = np.empty(question.max_detections, _DETECTION)
        count, problem, address = c_int(), c_char_p(), found.ctypes.data
        masks = keypoints = None
        with self._inferring:
            if not predictor:
                self._check(library.predictor_create(self._context(), byref(predictor)))
            asked = (byref(frame.raw()), byref(options))
            status = library.predict(
                predictor, *asked, address, len(found), byref(count), byref(problem)
            )
            self._check(status, problem.value)
            found = found[: count.value]
            if self._task == "pose":
                keypoints = np.empty((len(found), library.keypoint_count(), 3), np.float32)
                self._check(library.keypoints(predictor, address, count, keypoints.ctypes.data))
            if self._task == "segment":
                masks = np.zeros((len(found), frame.height, frame.width), np.bool_)
                for index, mask in enumerate(masks):
                    one = address + index * found.itemsize
                    self._check(library.paint_mask(predictor, one, 1, mask.ctypes.data, 0))
        boxes = None if self._task == "classify" else found["box"].copy()
        labels = labels_of(found["class"].tolist(), self._labels)
        return Prediction(
            boxes, found["score"].copy(), found["class"].copy(), labels, masks, keypoints
        )

    def reset(self) -> None:
        with self._inferring:
            context = self._context()
            # A library from before there was state lacks the function.
            if hasattr(self._library, "context_reset"):
                self._check(self._library.context_reset(context))

    def set_seed(self, seed: int) -> None:
        with self._inferring:
            context = self._context()
            # A library from before there were random operators lacks the function.
            if hasattr(self._library, "context_set_seed"):
                self._check(self._library.context_set_seed(context, seed))

    def update_weights(self, path: str | os.PathLike[str]) -> None:
        with self._updating:
            if status := self._library.weights_update(self._weights(), _path(path)):
                what = f"{self._name} keeps its old weights, and refuses {os.fspath(path)}"
                raise self._library.error(status, what)

    def close(self) -> None:
        with self._updating, self._inferring:
            self._free()

    def _run_at_their_sizes(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        library = self._library
        lengths = [(c_int64 * array.ndim)(*array.shape) for array in inputs]
        shapes = (c_void_p * len(inputs))(*map(addressof, lengths))
        with self._inferring:
            context = self._context()
            self._check(library.context_set_shapes(context, shapes))
            outputs = [
                np.empty(library.output_shape(context, index), each.dtype)
                for index, each in enumerate(self._outputs)
            ]
            self._check(library.run(context, _pointers(inputs), _pointers(outputs)))
            for index, room in enumerate(outputs):
                if (shape := library.output_shape(context, index)) != room.shape:
                    # A copy, so that a small answer does not keep all its room.
                    outputs[index] = room.reshape(-1)[: math.prod(shape)].reshape(shape).copy()
        return outputs

    def _weights(self) -> c_void_p:
        if not self._handles.weights:
            raise UsageError(f"{self._name} is closed. Load it again.")
        return self._handles.weights

    def _context(self) -> c_void_p:
        context = self._handles.context
        if not context:
            options = self._library.default_options()
            options.threads = self._threads
            create = self._library.context_create
            self._check(create(self._weights(), byref(options), byref(context)))
        return context

    def _check(self, status: int, problem: bytes | None = None) -> None:
        if status:
            problem = self._library.context_message(self._handles.context) or problem
            raise self._library.error(status, f"{self._name} failed", problem)

    def _leave_parent(self) -> None:
        """A child has none of its parent's threads, so it makes a context of its own."""
        self._handles.context.value = self._handles.predictor.value = None
        self._inferring, self._updating = threading.Lock(), threading.Lock()


def _pointers(arrays: Sequence[NDArray[Any]]) -> Any:
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


def _path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise UsageError("Name the weights by their file's path, which has no null character.")
    return encoded


def _after_fork() -> None:
    for engine in _ENGINES:
        engine._leave_parent()


_ENGINES: weakref.WeakSet[NativeEngine] = weakref.WeakSet()
os.register_at_fork(after_in_child=_after_fork)
