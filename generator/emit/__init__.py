"""C++ text, build files, the manifest and the weight file."""

from edgeinfer.generator.emit.bundle import emit_bundle
from edgeinfer.generator.emit.identity import Identity
from edgeinfer.generator.emit.table import layer_table

__all__ = ["Identity", "emit_bundle", "layer_table"]
