// --image: a BMP file in, the top classes out.
#pragma once

#include "runner/answers.h"

namespace EI_NAMESPACE::runtime {

// Fills every picture of the first input's batch.
PictureSize read_picture(Session& session, const char* path);

// Adds "top_classes" to the report, if the first output is one row of scores for each picture.
void print_top_classes(const Session& session);

}  // namespace EI_NAMESPACE::runtime
