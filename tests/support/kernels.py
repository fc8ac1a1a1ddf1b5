"""Builds C++ tests of the kernels, from the objects that compiled models share."""

import tempfile
from pathlib import Path

from edgeinfer.generator.emit import emit_bundle
from edgeinfer.generator.emit.flags import COMMON_FLAGS
from edgeinfer.generator.emit.kernel_files import included_by, kernel_files
from edgeinfer.profiles import load_profile
from tests.support.compiled import (
    IDENTITY,
    _scratch,
    check_call,
    compile_objects,
    compiler_for,
    emulator_for,
    plan_model,
)
from tests.support.convnet import ConvNet

HARNESS = Path(__file__).parents[1] / "kernels"


def kernel_sources(target, headers, **options):
    """A folder whose src/ has these headers, all that they need, and a model's configuration."""
    net, bundle = ConvNet(), Path(tempfile.mkdtemp(dir=_scratch()))
    model = net.model(net.conv(net.input(1, 8, 3, 3), 16))
    emit_bundle(plan_model(model, target, **options), bundle, IDENTITY)
    files = kernel_files(headers) | {"ei/config.h": (bundle / "src/ei/config.h").read_text()}
    directory = bundle / "kernels"
    for path, text in files.items():
        (directory / "src" / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / "src" / path).write_text(text)
    return directory


def kernel_object(target, name, compiler=None, flags=(), **options):
    """The object of ei/`name`.cpp."""
    directory = kernel_sources(target, [f"ei/{name}.h"], **options)
    for path in (directory / "src").rglob("*.cpp"):
        if path != directory / f"src/ei/{name}.cpp":
            path.unlink()
    (built,) = compile_objects(
        directory, load_profile(target), ["ei"], compiler=compiler, flags=flags
    )
    return built


def build_kernel_test(target, *sources, **options):
    """The command that runs the test."""
    profile = load_profile(target)
    emulator = emulator_for(profile)
    headers = [header for source in sources for header in included_by(source.read_text())]
    directory = kernel_sources(target, [*headers, "ei/runtime/thread_pool.h"], **options)
    command = [compiler_for(profile), "-std=c++17", "-O1", "-Werror", *COMMON_FLAGS]
    command += [*profile.compiler_flags, f"-I{directory / 'src'}", f"-I{HARNESS}", *sources]
    command += compile_objects(directory, profile, ["ei"])
    check_call([*command, "-static", "-pthread", "-o", directory / "test"])
    return [*emulator, directory / "test"]
