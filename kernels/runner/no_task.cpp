#include "runner/answers.h"
#include "runner/failure.h"

namespace EI_NAMESPACE::runtime {

void print_detections(Session&, const Arguments&, PictureSize) {}

void print_results(Session&, const Arguments&) {
  fail(Exit::bad_input, "this model has no task; build it again with --task");
}

void print_frame_answers(Session& session, Arguments arguments) {
  print_results(session, arguments);
}

}  // namespace EI_NAMESPACE::runtime
