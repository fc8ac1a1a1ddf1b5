"""Many small models with ranges, compiled as one program and run at several sizes."""

from edgeinfer.core.sizes import at_sizes
from edgeinfer.generator.frontend.importer import import_model
from tests.support.batched import plan_graphs
from tests.support.compiled import (
    assert_close,
    compile_program,
    onnxruntime_outputs,
    random_feeds,
)


def plan_ranged(cases, target="native", **options):
    """Of (model, shapes) cases. Axes of one name and range have one size throughout."""
    graphs = [import_model(model, shapes=shapes) for model, shapes in cases]
    return plan_graphs(graphs, target, **options)


def feeds_at(program, sizes):
    infos = [at_sizes(tensor.info, sizes) for tensor in program.inputs]
    return random_feeds(infos, seed=sum(sizes.values()))


def assert_match_at(cases, all_sizes, target="native", flags=(), **options):
    """`cases` maps a label to a model and its shapes. Three threads must give the same bits."""
    compiled = compile_program(plan_ranged(cases.values(), target, **options), flags=flags)
    for sizes in all_sizes:
        feeds = feeds_at(compiled.program, sizes)
        actual, threaded = compiled.run(feeds), compiled.run(feeds, threads=3)
        assert [n for n in actual if actual[n].tobytes() != threaded[n].tobytes()] == [], sizes
        if sizes.get("batch") == 0:
            # ONNX Runtime refuses an empty batch in several operators.
            assert {len(value) for value in actual.values()} == {0}
            continue
        for index, (label, (model, _)) in enumerate(cases.items()):
            given = {each.name: feeds[f"{index}:{each.name}"] for each in model.graph.input}
            for name, expected in onnxruntime_outputs(model, given).items():
                assert_close(actual[f"{index}:{name}"], expected, f"{label} at {sizes}: {name}")
    return compiled
