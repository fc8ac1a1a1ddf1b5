// The model's answers in the terms of its task. A bundle has either with_task.cpp or no_task.cpp.
#pragma once

#include "runner/arguments.h"
#include "runner/session.h"

namespace EI_NAMESPACE::runtime {

struct PictureSize {
  int width = 0, height = 0;
};

// --image: adds "detections" to the report, if the model finds boxes.
void print_detections(Session& session, const Arguments& arguments, PictureSize size);

// --predict and --decode: adds "results" to the report, one for each picture in the file.
void print_results(Session& session, const Arguments& arguments);

// The line "predict" of --serve: adds "detections" for the frame in --input, with its own limits.
void print_frame_answers(Session& session, Arguments arguments);

}  // namespace EI_NAMESPACE::runtime
