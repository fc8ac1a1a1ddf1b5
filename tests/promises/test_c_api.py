"""Programs written, or compiled, against the release's headers work with today's library."""

import json
import re
from pathlib import Path

import cmake
import numpy as np
import pytest

from tests.promises.classifier import INPUT, LABELS, classifier
from tests.support.compiled import assert_close, check_call, onnxruntime_outputs

PROGRAMS = Path(__file__).parent / "programs"
CMAKE = Path(cmake.CMAKE_BIN_DIR, "cmake")
# These follow the plan, or count additions.
VARYING = re.compile("STRUCTURE_HASH|WEIGHTS_BYTES|API_VERSION")
# The library owns these, and no caller sees an array of them.
MAY_GROW = ("edgeinfer_tensor", "edgeinfer_pages")


@pytest.fixture(scope="module")
def old(stored):
    return stored("fp32") / "bundle"


@pytest.fixture(scope="module")
def new(upgraded):
    return upgraded("fp32") / "bundle"


def library_of(bundle):
    (library,) = (bundle / "lib").glob("*.a")
    return [library, "-pthread", "-lm"]


def assert_classifies(program, bundle):
    printed = check_call([program, bundle / "weights.bin", bundle.parent / "image.bmp"])
    label, *scores = printed.split()
    expected = onnxruntime_outputs(classifier(), {"image": INPUT})["logits"][0]
    assert_close(np.float32(scores), expected)
    assert label == LABELS[expected.argmax()]


def test_c_and_cpp_programs_build_through_the_cmake_package(new, tmp_path):
    check_call([CMAKE, "-S", PROGRAMS, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={new}"])
    check_call([CMAKE, "--build", tmp_path])
    for program in ("in_c", "in_cpp"):
        assert_classifies(tmp_path / program, new)


@pytest.mark.parametrize(("compiler", "source"), [("gcc", "classify.c"), ("g++", "classify.cpp")])
def test_an_object_compiled_with_the_release_s_headers_links_with_either_library(
    compiler, source, old, new, tmp_path
):
    check_call(
        [compiler, "-I", old / "include", "-c", PROGRAMS / source, "-o", tmp_path / "main.o"]
    )
    for bundle in (old, new):
        check_call([compiler, tmp_path / "main.o", *library_of(bundle), "-o", tmp_path / "main"])
        assert_classifies(tmp_path / "main", bundle)


def facts_of(bundle):
    """C++ expressions for the value, type or place of all that the bundle's C headers declare."""

    def code(name):
        text = (bundle / "include" / name).read_text()
        return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)

    types, prefix = code("edgeinfer_types.h"), json.loads(code("../manifest.json"))["symbol_prefix"]
    for name in re.findall(r"(EDGEINFER_\w+) =? ?\d", types):
        yield f"sizeof({name})" if VARYING.search(name) else name
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", types, re.DOTALL):
        yield from () if struct in MAY_GROW else [f"sizeof({struct})"]
        for member in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            if member != "reserved":
                yield from (f"offsetof({struct}, {member})", f"typeid(&{struct}::{member}).name()")
    for short, long in re.findall(r"#define (\w+) (\w+)", code("net.h")):
        assert long.lower().startswith(prefix)
        for name in (short, long):
            if name.endswith("_ARENA_BYTES"):
                yield f"({name}(2) > 0)"
            elif name.isupper():
                yield f"sizeof({name})" if VARYING.search(name) else name
            elif name.endswith(("_weights", "_context")):
                yield f"typeid({name}*).name()"
            else:
                yield f"linked({name})"


def test_every_value_layout_and_function_type_holds(old, new, tmp_path):
    facts = list(facts_of(old))
    assert {"EDGEINFER_XBGR", "offsetof(edgeinfer_box, top)", "linked(net_run)"} <= set(facts)
    lines = "".join(f'  std::cout << "{fact} " << {fact} << "\\n";\n' for fact in facts)
    (tmp_path / "facts.cpp").write_text(
        '#include <iostream>\n#include <typeinfo>\n#include "net.h"\n'
        "template <class F> const char* linked(F* volatile) { return typeid(F).name(); }\n"
        f"int main() {{\n{lines}}}\n"
    )

    def values(bundle):
        sources = ["-I", bundle / "include", "facts.cpp", *library_of(bundle)]
        check_call(["g++", *sources, "-o", "facts"], cwd=tmp_path)
        return check_call([tmp_path / "facts"]).splitlines()

    assert values(new) == values(old)
