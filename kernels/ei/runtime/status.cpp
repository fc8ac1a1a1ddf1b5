#include "ei/runtime/status.h"

namespace EI_NAMESPACE::runtime {

const char* status_message(Status status) {
  switch (status) {
    case EDGEINFER_OK:
      return "no error";
    case EDGEINFER_ERROR_ARGUMENT:
      return "an argument is null, misaligned or out of range";
    case EDGEINFER_ERROR_CPU:
      return "this CPU lacks a feature that the model was built for; build for another target";
    case EDGEINFER_ERROR_MEMORY:
      return "out of memory";
    case EDGEINFER_ERROR_THREADS:
      return "the system refused to start a thread; ask for fewer";
    case EDGEINFER_ERROR_FILE:
      return "the file cannot be read";
    case EDGEINFER_ERROR_WEIGHTS_MAGIC:
      return "not a weights file (wrong magic number); use the bundle's weights.bin";
    case EDGEINFER_ERROR_WEIGHTS_VERSION:
      return "the weights have another format version; build the library and the weights with "
             "the same edgeinfer";
    case EDGEINFER_ERROR_WEIGHTS_BYTE_ORDER:
      return "the weights have the wrong byte order; build them again";
    case EDGEINFER_ERROR_WEIGHTS_STRUCTURE:
      return "the weights are for another model, target or build options (the structure hash "
             "differs); use weights and a library from matching bundles";
    case EDGEINFER_ERROR_WEIGHTS_SIZE:
      return "the weights have the wrong size, as after an interrupted copy; copy them again";
    case EDGEINFER_ERROR_WEIGHTS_CHECKSUM:
      return "the weights are damaged (wrong checksum); copy them again";
    case EDGEINFER_ERROR_ARENA:
      return "the arena is too small for this many threads; size it with arena_bytes(threads)";
    case EDGEINFER_ERROR_BUSY:
      return "another thread is using this context; give each thread its own";
    case EDGEINFER_ERROR_OVERLAP:
      return "an output overlaps an input or another output; give each its own memory";
    case EDGEINFER_ERROR_PICTURE:
      return "the picture's format, size, planes or strides are not valid";
    case EDGEINFER_ERROR_NAN:
      return "a layer gave NaN; the context's message names it";
    case EDGEINFER_ERROR_OVERWRITTEN:
      return "a layer's input was overwritten in the arena; the context's message names it";
    case EDGEINFER_ERROR_SHAPE:
      return "the inputs' shapes are not set, out of range, or at odds with each other or the "
             "model; the context's message says which";
    case EDGEINFER_ERROR_BOUND:
      return "a size that comes from data or from state has passed its bound; the context's "
             "message names it";
  }
  return "unknown status";
}

}  // namespace EI_NAMESPACE::runtime
