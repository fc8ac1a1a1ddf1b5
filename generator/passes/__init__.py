"""Graph rewrites, one to a file, and the order in which they run."""

from collections.abc import Callable

from edgeinfer.generator.graph import Graph
from edgeinfer.generator.passes.convolve_before_upsampling import convolve_before_upsampling
from edgeinfer.generator.passes.fold_into_weights import fold_into_weights
from edgeinfer.generator.passes.fold_padding import fold_padding
from edgeinfer.generator.passes.follow_branches import follow_branches
from edgeinfer.generator.passes.fuse_attention import fuse_attention
from edgeinfer.generator.passes.fuse_elementwise import fuse_elementwise
from edgeinfer.generator.passes.fuse_epilogue import fuse_epilogue
from edgeinfer.generator.passes.fuse_integer_epilogue import fuse_integer_epilogue
from edgeinfer.generator.passes.gather_bytes import gather_bytes
from edgeinfer.generator.passes.hoist_over_views import hoist_over_views
from edgeinfer.generator.passes.keep_bytes import keep_bytes
from edgeinfer.generator.passes.keep_sums_plain import keep_sums_plain
from edgeinfer.generator.passes.match_sign import match_sign
from edgeinfer.generator.passes.merge_heads import merge_heads
from edgeinfer.generator.passes.quantise_in_branch import quantise_in_branch
from edgeinfer.generator.passes.recognise_activations import recognise_activations
from edgeinfer.generator.passes.recognise_layer_norm import recognise_layer_norm
from edgeinfer.generator.passes.scale_integer_sums import scale_integer_sums
from edgeinfer.generator.passes.stack_shortcut import stack_shortcut
from edgeinfer.generator.passes.tabulate import tabulate
from edgeinfer.generator.passes.use_integer_kernels import use_integer_kernels

PASSES: tuple[Callable[[Graph], None], ...] = (
    # Recognition comes first, while the arithmetic is still as the exporter spelled it.
    recognise_activations,
    recognise_layer_norm,
    fuse_attention,
    fold_padding,
    quantise_in_branch,
    scale_integer_sums,
    gather_bytes,
    hoist_over_views,
    # Before anything is folded into the layers that it marks.
    keep_sums_plain,
    # A scale can be folded only before an activation is fused behind it.
    fold_into_weights,
    keep_bytes,
    # While only Quantize and Dequantize give the bytes a meaning.
    match_sign,
    # Before the float layers take in what follows them.
    use_integer_kernels,
    tabulate,
    fuse_integer_epilogue,
    fuse_epilogue,
    stack_shortcut,
    convolve_before_upsampling,
    merge_heads,
    # After the others, since it hides the nodes that they look for.
    fuse_elementwise,
    follow_branches,
)
