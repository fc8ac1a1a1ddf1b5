"""The steps of a build: load, plan, emit and compile, into an empty folder."""

from pathlib import Path

from onnx import ModelProto

from edgeinfer._bundle.files import copy_files, file_hashes, file_names, is_compiled, stamp
from edgeinfer._bundle.key import build_key, code_key, version
from edgeinfer._bundle.python_package import package_name, write_python_package
from edgeinfer._bundle.request import BuildRequest
from edgeinfer._bundle.source import load_source, plan_model
from edgeinfer.checking.reference.litert import oracle_for
from edgeinfer.checking.reference.samples import write_sample_inputs
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.progress import Progress
from edgeinfer.generator.emit import Identity, emit_bundle
from edgeinfer.generator.frontend.load import external_data_names
from edgeinfer.generator.graph import Graph
from edgeinfer.toolchains.compilers import ToolchainChoice, find_toolchain
from edgeinfer.toolchains.driver import compile_bundle


def fill(
    draft: Path, request: BuildRequest, earlier: tuple[Path, Manifest] | None, progress: Progress
) -> Manifest:
    """Write all but manifest.json. If the code is that of the `earlier` bundle, compile nothing."""
    if request.options.python:
        package_name(request.name)
    manifest = _generate(draft, request, progress)
    stamp(draft)
    sources = [name for name in file_names(draft) if name.startswith("src/")]
    manifest.code_key = code_key(request, file_hashes(draft, sources))
    if earlier and earlier[1].code_key == manifest.code_key:
        bundle, old = earlier
        copy_files(filter(is_compiled, old.files.keys() & file_names(bundle)), bundle, draft)
        progress.note("The code is unchanged, so nothing was compiled.")
    else:
        _compile(draft, request, progress)
    if request.options.python:
        write_python_package(draft, manifest)
    return manifest


def _compile(draft: Path, request: BuildRequest, progress: Progress) -> None:
    options = request.options
    choice = ToolchainChoice(options.compiler, options.sysroot, options.toolchain_file)
    toolchain = find_toolchain(request.profile, choice)
    with progress.step(f"Compiling with {toolchain}"):
        compile_bundle(draft, toolchain, debug=options.debug, loadable=request.is_loadable)
    stamp(draft / "lib")


def _generate(draft: Path, request: BuildRequest, progress: Progress) -> Manifest:
    source = request.source
    loaded = load_source(request, progress)
    is_onnx = isinstance(loaded.model, ModelProto)
    external_data = external_data_names(source) if is_onnx and isinstance(source, Path) else ()
    key = build_key(request, external_data)
    settled = []

    def observe(step: str, graph: Graph) -> None:
        if step == "import":
            settled.append(loaded.task(graph, request, progress))

    program = plan_model(loaded.model, request, progress, observe)
    preprocessing, task = settled[-1]
    identity = Identity(
        name=request.name,
        source=request.source_name,
        random_weights=loaded.random_weights,
        version=version(),
        shared=request.options.shared,
        debug=request.options.debug,
        preprocessing=preprocessing,
        labels=loaded.labels or loaded.metadata.labels,
        task=task,
    )
    with progress.step("Writing the code and weights"):
        manifest = emit_bundle(program, draft, identity)
        reference = draft / "reference"
        reference.mkdir()
        if isinstance(loaded.model, ModelProto):
            (reference / "model.onnx").write_bytes(loaded.model.SerializeToString())
        else:
            (reference / "model.tflite").write_bytes(loaded.model.content)
        if loaded.float_model:
            (reference / "float.onnx").write_bytes(loaded.float_model.SerializeToString())
        write_sample_inputs(oracle_for(loaded.model).model, manifest, reference)
    recorded = {"build_key": key, "options": request.recorded_options()}
    return manifest.model_copy(update=recorded | {"external_data": external_data})
