"""Settles what is to be built from a command's words, the settings and the flags."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edgeinfer._bundle.files import loads_safely
from edgeinfer._bundle.float_layers import read_float_layers
from edgeinfer._settings.build_options import CALIBRATING, BuildOptions
from edgeinfer._settings.fields import absolute
from edgeinfer._settings.file import ModelSettings, Settings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.suggestions import suggest
from edgeinfer.core.validation import describe_problems
from edgeinfer.generator.frontend.builtin import BUILTIN_NAMES
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.tuning import read_tuning
from edgeinfer.profiles import Profile, host_architecture, load_profile

_LONGEST_NAME_BYTES = 128
_PATH_OPTIONS = (
    "calibration",
    "weights",
    "labels",
    "tuning",
    "compiler",
    "sysroot",
    "toolchain_file",
)


@dataclass(frozen=True)
class BuildRequest:
    name: str
    # A built-in model's name, or an ONNX or TFLite file.
    source: str | Path
    profile: Profile
    options: BuildOptions
    root: Path
    default_bundle: Path

    @property
    def source_name(self) -> str:
        return self.source if isinstance(self.source, str) else _as_text(self.source.name)

    @property
    def random_seed(self) -> int | None:
        return self.options.seed if self.options.random_weights else None

    @property
    def is_loadable(self) -> bool:
        """Whether it gets a library for Python: for the board's, or for `edgeinfer.load` here."""
        is_native = self.profile.architecture == host_architecture()
        return self.options.python or (is_native and loads_safely(self.recorded_options()))

    @property
    def tuning_path(self) -> Path:
        return self.options.tuning or self.root / "tuning" / self.name / f"{self.profile.name}.toml"

    @property
    def float_layers_path(self) -> Path | None:
        if (limit := self.options.min_output_snr_db) is None:
            return None
        return self.root / "tuning" / self.name / f"float-layers-{limit:g}db.toml"

    def plan_options(self) -> PlanOptions:
        searched = read_float_layers(self.float_layers_path) or ()
        is_tuned = self.options.tuning is not None or self.tuning_path.exists()
        return PlanOptions(
            disabled=frozenset(self.options.disable),
            precision=self.options.precision,
            keep_float=frozenset(self.options.keep_float + searched),
            accumulate=self.options.accumulate,
            input_layout=self.options.input_layout,
            tuning=read_tuning(self.tuning_path).layers if is_tuned else {},
        )

    def labels(self) -> tuple[str, ...] | None:
        """One a line. A blank line within the file is a class too, or later ones would shift."""
        path = self.options.labels
        if path is None:
            return None
        try:
            text = path.read_text(encoding="utf-8-sig").rstrip()
        except OSError as error:
            raise UsageError(f"Cannot read the labels in {path}: {error.strerror}.") from error
        except UnicodeDecodeError as error:
            raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        if not text or "\0" in text:
            raise UsageError(f"{path} holds no labels. Write one a line, as UTF-8 text.")
        return tuple(line.strip() for line in text.split("\n"))

    def recorded_options(self) -> dict[str, Any]:
        """The options as the manifest keeps them."""
        recorded = self.options.model_dump(mode="json")
        for key in _PATH_OPTIONS:
            if recorded[key] is not None:
                recorded[key] = self.portable(recorded[key])
        for name, value in self.options.values.items():
            # JSON has no infinity, and a manifest's options must equal the request's.
            recorded["values"][name] = (
                self.portable(value) if isinstance(value, str) else str(value)
            )
        return recorded

    def portable(self, path: str | Path) -> str:
        """Relative if it lies in the project, so that moving the project makes nothing stale."""
        path = Path(path)
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


def make_request(
    model: str, target: str, settings: Settings, overrides: Mapping[str, Any] | None = None
) -> BuildRequest:
    """`overrides` are build options by their names in the settings."""
    profile = load_profile(target)
    options = BuildOptions()
    if configured := settings.models.get(model):
        name, source = model, _source(configured.source, settings.root, [])
        options = _configured_options(model, configured, profile, settings)
    else:
        source = _source(model, Path(), list(settings.models))
        name = source if isinstance(source, str) else _as_text(source.stem)
    try:
        options = options.overridden_by(BuildOptions.model_validate(dict(overrides or {})))
    except ValidationError as error:
        problems = describe_problems(error, BuildOptions)
        raise UsageError(f"The build options are not valid:\n{problems}") from error
    _check_name(name)
    _check_weights(source, options)
    _check_precision(options)
    folder = settings.root / "build" / name / ("native" if target == "native" else profile.name)
    return BuildRequest(name, source, profile, options, settings.root, folder)


def _source(written: str, base: Path, other_names: list[str]) -> str | Path:
    if written in BUILTIN_NAMES:
        return written
    path = absolute(written, base)
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long.)
        return path
    if os.path.lexists(path):
        raise UsageError(
            f"The model {path} is a link to {path.readlink()}, which leads to no file. Copy or "
            "download that file too."
        )
    suffix, kind = (".tflite", "TFLite") if path.suffix.lower() == ".tflite" else (".onnx", "ONNX")
    if path.suffix.lower() == suffix or "/" in written:
        near = sorted(file.name for file in path.parent.glob(f"*{suffix}"))[:20]
        hint = suggest(path.name, near, f"{kind} files in that folder")
        raise UsageError(f"The model {path} does not exist. {hint}")
    hint = suggest(written, [*other_names, *BUILTIN_NAMES], "Models")
    raise UsageError(
        f"Unknown model {written!r}. {hint} The path of an .onnx or .tflite file works too."
    )


def _configured_options(
    name: str, model: ModelSettings, profile: Profile, settings: Settings
) -> BuildOptions:
    options = BuildOptions().overridden_by(model)
    for written, own in model.targets.items():
        try:
            is_this_target = load_profile(settings.target(written)).name == profile.name
        except UsageError as error:
            raise UsageError(f"{settings.path}, models.{name}.targets: {error}") from error
        if is_this_target:
            options = options.overridden_by(own)
    return options


def _as_text(file_name: str) -> str:
    """A file's name need not be UTF-8, and the manifest and the code must be."""
    return os.fsencode(file_name).decode(errors="replace")


def _check_name(name: str) -> None:
    is_folder_name = name not in ("", ".", "..") and not set(name) & {"/", "\0"}
    if not is_folder_name or len(os.fsencode(name)) > _LONGEST_NAME_BYTES:
        raise UsageError(
            f"A model cannot be named {name!r}: the name becomes a folder's, of at most "
            f"{_LONGEST_NAME_BYTES} bytes. Give it another as [models.NAME] in edgeinfer.toml."
        )


def _check_precision(options: BuildOptions) -> None:
    if options.calibration and options.precision != "int8":
        raise UsageError(
            f"Calibration data is for int8, and the precision is {options.precision}. Add "
            "--precision int8, or leave the calibration out."
        )
    for key in CALIBRATING:
        is_given = getattr(options, key) != BuildOptions.model_fields[key].default
        if is_given and not options.calibration:
            raise UsageError(
                f"{key} is for quantising a float model. Add --precision int8 and --calibration "
                "DIR, or leave it out."
            )
    if options.accumulate == "kahan" and options.precision != "fp32":
        raise UsageError(
            f"--accumulate kahan is for fp32, and the precision is {options.precision}. Add "
            "--precision fp32, or leave it out."
        )


def _check_weights(source: str | Path, options: BuildOptions) -> None:
    if isinstance(source, Path) and (options.weights or options.random_weights):
        raise UsageError(
            f"{source.name} holds its own weights. --weights and --random-weights are for the "
            f"built-in models ({', '.join(BUILTIN_NAMES)})."
        )
    if options.seed and not options.random_weights and not options.weights:
        raise UsageError("A seed is for random weights. Add --random-weights, or leave it out.")
