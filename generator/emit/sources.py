"""The text of each file of a bundle's src/."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import jinja2

from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import PictureShape
from edgeinfer.generator.emit import flags
from edgeinfer.generator.emit.calls import CallWriter, call_comment, entry, headers_of
from edgeinfer.generator.emit.description import Description
from edgeinfer.generator.emit.grouping import Stage, group
from edgeinfer.generator.emit.identity import Identity, short_prefix, symbol_prefix
from edgeinfer.generator.emit.kernel_files import included_by, kernel_files
from edgeinfer.generator.emit.operands import Operand, Operands
from edgeinfer.generator.emit.sizes import size_name
from edgeinfer.generator.emit.text import c_type, shown, type_code
from edgeinfer.generator.emit.weights import aligned, file_bytes
from edgeinfer.generator.graph import format_shape
from edgeinfer.generator.program import Program, float_literal
from edgeinfer.generator.symbolic import greatest

_OLD_GLIBC = "ei/runtime/old_glibc.cpp"
_SHARED_HEADERS = ("edgeinfer_types.h", "edgeinfer_predict.h")


def source_files(program: Program, identity: Identity, structure_hash: str) -> dict[str, str]:
    """By path within src/. Nothing here depends on a weight's value or on where the model was."""
    prefix, short = symbol_prefix(identity.name, program.profile), short_prefix(identity.name)
    stages = group(program.calls)
    blanks = {
        "program": program,
        "identity": identity,
        "prefix": prefix,
        "short": short,
        "structure_hash": structure_hash,
        "weights_bytes": file_bytes(program),
        "arena_bytes": aligned(program.arena_bytes, program),
        "scratch_bytes": aligned(program.scratch_bytes, program),
        "stages": stages,
        "picture": _picture(program, identity),
    }

    def fill(template: str, **more: Any) -> str:
        return _templates().get_template(f"{template}.j2").render(blanks | more)

    description = Description(program, identity.labels, debug=identity.debug)
    files = {
        "ei/config.h": fill("config.h"),
        "model/network.h": fill("network.h"),
        "model/network.cpp": fill("network.cpp"),
        "model/description.cpp": fill("description.cpp", description=description),
        "model/api.cpp": fill("api.cpp"),
        f"include/{prefix}.h": (api := fill("api.h")),
        f"include/{prefix}.hpp": fill("api.hpp"),
        f"include/{short}.h": fill("short.h", names=_public_names(api, prefix)),
        f"include/{short}.hpp": fill("short.hpp"),
    }
    if identity.task:
        files["model/task.cpp"] = fill("task.cpp")
    operands = Operands()
    for number, stage in enumerate(stages, 1):
        path = f"model/{number:0{len(str(len(stages)))}}_{stage.name}.cpp"
        files[path] = fill("stage.cpp", number=number, **_stage_blanks(program, stage, operands))

    included = [header for text in files.values() for header in included_by(text)]
    answers = "runner/with_task.cpp" if identity.task else "runner/no_task.cpp"
    files |= kernel_files([*included, "runner/main.cpp", answers])
    for name in _SHARED_HEADERS:
        if text := files.get(f"ei/runtime/{name}"):
            files[f"include/{name}"] = text
    units = sorted(path for path in files if path.endswith(".cpp"))
    files |= kernel_files([_OLD_GLIBC])
    files["CMakeLists.txt"] = fill(
        "CMakeLists.txt",
        old_glibc=_OLD_GLIBC,
        wrapped=re.findall(r"^EI_WRAP\((\w+),", files[_OLD_GLIBC], re.MULTILINE),
        tuned=[path for path in units if not flags.is_baseline(path)],
        baseline=[path for path in units if flags.is_baseline(path) and not _is_runner(path)],
        runner=[path for path in units if _is_runner(path)],
        flags=flags,
    )
    files["package-config.cmake.in"] = fill("package-config.cmake")
    files["conanfile.py"] = fill("conanfile.py")
    return files


def _picture(program: Program, identity: Identity) -> PictureShape | None:
    if identity.preprocessing is None:
        return None
    if not program.inputs:
        raise UsageError("The model has no input. Remove its preprocessing table.")
    return identity.preprocessing.picture_shape(program.inputs[0].info)


def _is_runner(path: str) -> bool:
    return path.startswith("runner/")


def _stage_blanks(program: Program, stage: Stage, operands: Operands) -> dict[str, Any]:
    calls = {number: program.calls[number] for block in stage.blocks for number in block.layers}
    writers = {number: CallWriter(call, operands) for number, call in calls.items()}

    def used_by(layers: Iterable[int]) -> dict[str, list[Operand]]:
        used = dict.fromkeys(operand for number in layers for operand in writers[number].used)
        lists = {t: [each for each in used if each.table == t] for t in ("tensors", "weights")}
        return {table: members for table, members in lists.items() if members}

    return {
        "stage": stage,
        "headers": sorted({h for n in calls for h in headers_of(calls[n].op, writers[n].used)}),
        "tables": used_by(calls),
        "tables_of": {block.name: list(used_by(block.layers)) for block in stage.blocks},
        "comments": {number: call_comment(call) for number, call in calls.items()},
        "entries": {number: entry(number, call) for number, call in calls.items()},
        "statements": {number: writer.lines for number, writer in writers.items()},
    }


def _public_names(api: str, prefix: str) -> list[str]:
    """What follows the prefix in each name that the header declares, in its own case."""
    code = re.sub("//.*", "", api)
    found = re.findall(rf"\b(?:{prefix}|{prefix.upper()})_(\w+)", code)
    return [name for name in dict.fromkeys(found) if name not in ("H", "API")]


def _cmake_literal(text: str) -> str:
    return '"' + re.sub(r'([\\"$;])', r"\\\1", text) + '"'


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("edgeinfer.generator.emit"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "shown": shown,
        "float_literal": float_literal,
        "cmake": _cmake_literal,
        "c_type": c_type,
        "type_code": type_code,
        "shape": format_shape,
        "greatest": greatest,
        "size_name": size_name,
    }
    return environment
