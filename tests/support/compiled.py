"""Compiles a model without Conan or CMake and runs it, for tests that care about its numbers."""

import atexit
import dataclasses
import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from edgeinfer.core.binding.inputs import takes
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.tensor_file import read_tensors, write_tensors
from edgeinfer.generator.emit import Identity, emit_bundle
from edgeinfer.generator.emit.flags import COMMON_FLAGS, gcc_flags, is_baseline
from edgeinfer.generator.emit.kernel_files import included_by
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.pipeline import compile_graph
from edgeinfer.generator.program import Program
from edgeinfer.profiles import Profile, load_profile
from edgeinfer.profiles.host import host_architecture, runs_here

# One name for every model, so that a kernel is compiled once for each target.
IDENTITY = Identity(name="net", source="test", random_weights=True, version="0")
_OBJECTS = Path(tempfile.gettempdir()) / f"edgeinfer-test-objects-{os.getuid()}"
_INTRINSICS = Path(__file__).with_name("intrinsics.h")


@cache
def _scratch():
    directory = Path(tempfile.mkdtemp(prefix="edgeinfer-test-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def _required(program):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    return program


def compiler_for(profile, language="g++"):
    native = profile.architecture == host_architecture()
    return _required(language if native else f"{profile.architecture}-linux-gnu-{language}")


def emulator_for(profile):
    """What goes before a command so that the target's code runs here."""
    if runs_here(profile.architecture, profile.cpu_features):
        return []
    if not profile.emulator_cpu:
        pytest.skip(f"neither this CPU nor QEMU runs {profile.name}")
    return [_required(f"qemu-{profile.architecture}"), "-cpu", profile.emulator_cpu]


def check_call(command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]}: exit {done.returncode}\n{done.stderr[-6000:]}"
    return done.stdout


def _with_includes(source, path, seen):
    if path not in seen:
        seen[path] = (source / path).read_text()
        for header in included_by(seen[path]):
            _with_includes(source, header, seen)
    return seen


def _inputs_of(source, path):
    """The text of a file and its headers, less the settings that none of them mentions."""
    texts = _with_includes(source, path, {})
    settings = re.findall(r"^#define (\w+)(.*)", texts.pop("ei/config.h", ""), re.MULTILINE)
    return texts, [each for each in settings if any(each[0] in text for text in texts.values())]


@cache
def _version(compiler):
    return check_call([compiler, "--version"])


def _cache_path(command, inputs, suffix):
    key = json.dumps([_version(command[0]), command, inputs])
    _OBJECTS.mkdir(mode=0o700, exist_ok=True)
    return _OBJECTS / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}{suffix}"


def _compile_once(command, built, **options):
    if not built.exists():
        with built.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not built.exists():
                check_call([*command, "-o", built.with_suffix(".part")], **options)
                built.with_suffix(".part").replace(built)
    return built


def cached_object(source, path, command):
    """Hand-written files are cached on disk under a hash of all that goes into them."""
    if path.startswith("model/"):
        built = Path(tempfile.mkdtemp(dir=_scratch())) / "model.o"
        check_call([*command, "-c", path, "-o", built], cwd=source)
        return built
    built = _cache_path(command, _inputs_of(source, path), ".o")
    return _compile_once([*command, "-c", path], built, cwd=source)


def _precompiled_intrinsics(command):
    """The flags that make GCC load them."""
    command = [word for word in command if not word.startswith("-I")]
    built = _cache_path(command, _INTRINSICS.read_text(), ".h.gch")
    _compile_once([*command, "-x", "c++-header", _INTRINSICS], built)
    # GCC looks for NAME.gch before NAME, which need not exist.
    return ["-Winvalid-pch", "-include", str(built.with_suffix(""))]


def compile_objects(directory, profile, folders, *, compiler=None, flags=()):
    """Objects of the .cpp files under these folders of src/, with assertions on and no warning."""
    compiler = compiler or compiler_for(profile)
    source = directory / "src"
    common = [compiler, "-std=c++17", "-O2", "-fPIC", "-I.", "-Iinclude", "-Werror"]
    common += [*COMMON_FLAGS, *flags]
    tuned = [*common, *profile.compiler_flags]
    if "clang" not in compiler:
        tuned += gcc_flags(profile)
        tuned += _precompiled_intrinsics(tuned) if profile.isa != "portable" else ()
    paths = sorted(
        str(path.relative_to(source))
        for folder in folders
        for path in (source / folder).rglob("*.cpp")
    )
    # Two workers that need the same files start from opposite ends, so that neither waits.
    is_odd = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 2
    objects = {
        path: cached_object(source, path, common if is_baseline(path) else tuned)
        for path in (reversed(paths) if is_odd else paths)
    }
    return [objects[path] for path in paths]


@dataclasses.dataclass
class Compiled:
    program: Program
    manifest: Manifest
    directory: Path

    def command(self, *arguments):
        runner = self.directory / "bin" / "runner"
        return [*emulator_for(self.program.profile), str(runner), *map(str, arguments)]

    def runner(self, *arguments):
        """The runner's JSON."""
        return json.loads(check_call(self.command(*arguments), timeout=600))

    def run(self, feeds, threads=1):
        """The outputs by name."""
        return self._exchange(feeds, threads, "--output", self.manifest.outputs)

    def dump(self, feeds, threads=1):
        """Every layer's outputs by name."""
        infos = [info for layer in self.manifest.layers for info in layer.outputs]
        return self._exchange(feeds, threads, "--dump", infos)

    def _exchange(self, feeds, threads, flag, infos):
        arrays = [np.asarray(feeds[info.name]) for info in self.manifest.inputs]
        for info, array in zip(self.manifest.inputs, arrays, strict=True):
            assert takes(info, array.shape) and array.dtype.name == info.dtype, info.name
        given, taken = self.directory / "given.bin", self.directory / "taken.bin"
        write_tensors(given, arrays, shaped=self.manifest.varies)
        self.runner("--threads", threads, "--input", given, flag, taken)
        return {i.name: a for i, a in zip(infos, read_tensors(taken, infos), strict=True)}


def with_tiny_caches(target):
    """So that small tensors are blocked and chained as large ones are."""
    update = {"l1_kib": 2, "l2_kib": 8, "l3_kib": 1024, "cores": 1}
    return load_profile(target).model_copy(update=update)


def plan_model(model, target="native", *, shapes=None, cut_at=(), state=None, **plan_options):
    profile = target if isinstance(target, Profile) else load_profile(target)
    graph = import_model(model, shapes=shapes or {}, cut_at=cut_at, state=state or {})
    return compile_graph(graph, profile, PlanOptions(**plan_options))


def compile_program(program, identity=IDENTITY, *, clang=False, flags=()):
    """A bundle with a runner and a manifest, but no library."""
    profile = program.profile
    linker = compiler_for(profile, "gcc")
    compiler = _required("clang++") if clang else None
    link_flags = flags
    flags = [*flags, f"--target={profile.architecture}-linux-gnu"] if clang else list(flags)
    emulated = emulator_for(profile)
    directory = Path(tempfile.mkdtemp(dir=_scratch()))
    manifest = emit_bundle(program, directory, identity)
    (directory / "manifest.json").write_text(manifest.model_dump_json())
    (directory / "bin").mkdir()
    objects = compile_objects(directory, profile, ["ei", "runner"], compiler=compiler, flags=flags)
    # One run of the compiler for all the generated files: they share most of their headers.
    units = sorted((directory / "src" / "model").glob("*.cpp"))
    whole = "".join(f'#include "model/{unit.name}"\n' for unit in units if unit.name != "api.cpp")
    (directory / "whole" / "src" / "model").mkdir(parents=True)
    (directory / "whole" / "src" / "model" / "whole.cpp").write_text(whole)
    flags += [f"-I{directory / 'src'}", f"-I{directory / 'include'}"]
    # Generated code is never cached, so quick tests optimise it less. The kernels stay at -O2.
    if os.environ.get("EDGEINFER_TEST_OPTIMISATION"):
        flags.insert(0, "-O1")
    objects += compile_objects(
        directory / "whole", profile, ["model"], compiler=compiler, flags=flags
    )
    # The C compiler links, which shows that no C++ library is needed.
    link = [linker, *link_flags, *objects, "-o", directory / "bin" / "runner"]
    check_call([*link, "-pthread", "-lm", *(["-static"] if emulated else [])])
    return Compiled(program, manifest, directory)


def compile_model(model, target="native", *, identity=IDENTITY, clang=False, **options):
    """`target` is a name or a Profile; `options` are shapes, cut_at and fields of PlanOptions."""
    return compile_program(plan_model(model, target, **options), identity, clang=clang)


def random_feeds(infos, seed=0):
    """Normal floats; integers and bools of 0 and 1, which are valid as indices."""
    random = np.random.default_rng(seed)
    return {
        info.name: np.asarray(
            random.normal(size=info.shape)
            if info.dtype.startswith("float")
            else random.integers(0, 2, info.shape)
        ).astype(info.dtype)
        for info in infos
    }


def onnxruntime_session(model):
    """Of a model or its file."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options)


def onnxruntime_outputs(model, feeds):
    session = onnxruntime_session(model)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))


def assert_close(actual, expected, name=""):
    """The parity rule: 1e-4 of the largest finite magnitude, plus 1e-6; all else exactly."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * largest + 1e-6, err_msg=name)


def assert_matches_onnxruntime(model, feeds=None, target="native", **options):
    """Also checks that three threads give the bits that one does. Returns the compiled model."""
    compiled = compile_model(model, target, **options)
    if feeds is None:
        feeds = random_feeds(compiled.manifest.inputs)
    actual = compiled.run(feeds)
    expected = onnxruntime_outputs(model, feeds)
    assert list(actual) == list(expected)
    threaded = compiled.run(feeds, threads=3)
    for name, values in expected.items():
        assert_close(actual[name], values, name)
        assert threaded[name].tobytes() == actual[name].tobytes(), f"{name} differs on 3 threads"
    return compiled
