#include "runner/arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ei/runtime/edgeinfer_types.h"
#include "runner/failure.h"

namespace EI_NAMESPACE::runtime {
namespace {

constexpr int kMaxRuns = 100000000;
constexpr double kMaxSeconds = 1e7;

constexpr char kHelp[] = R"(Runs the model and prints one JSON object.

  --threads N         threads to use (default: the big cores, within the CPU quota)
  --runs N            timed inferences (default: 1)
  --warmup N          untimed inferences before them (default: 0)
  --duration SECONDS  go on running until this long has passed
  --weights FILE      default: weights.bin of the bundle that the runner is in
  --input FILE        tensor file of the inputs, then perhaps the state (default: fixed values)
  --shape NAME=1x128  the shape of an input or state with a range (default: the largest)
  --image FILE.bmp    take the input from a picture, and print the top classes or the detections
  --output FILE       write the outputs to a tensor file
  --dump FILE         write the outputs of every layer to a tensor file
  --samples N         --input holds N samples: run each once, untimed, and --output them all
  --predict FILE      print the answers for each RGB picture in a tensor file
  --decode FILE       print the answers for each set of outputs in a tensor file
  --confidence X      keep boxes that score above this (default: 0.25)
  --iou X             drop a box that overlaps a better one by more than this (default: 0.7)
  --max-detections N  (default: 300)
  --masks             print each detection's mask too, as run lengths
  --layers            also time each layer
  --serve             for each number on a line of stdin, time that many inferences;
                      the line `reset` clears the state
  --check FILE        run the input in a package's check.bin; exit with 1 if the outputs differ
)";

int whole_number(const char* what, const char* text, int least, int most) {
  char* end;
  const long value = strtol(text, &end, 10);
  if (end == text || *end || value < least || value > most) {
    fail(Exit::bad_input, "%s takes a whole number from %d to %d, not '%s'", what, least, most,
         text);
  }
  return static_cast<int>(value);
}

double seconds(const char* what, const char* text) {
  char* end;
  const double value = strtod(text, &end);
  if (end == text || *end || !(value >= 0 && value <= kMaxSeconds)) {
    fail(Exit::bad_input, "%s takes seconds, from 0 to %.0f, not '%s'", what, kMaxSeconds, text);
  }
  return value;
}

float fraction(const char* what, const char* text) {
  char* end;
  const float value = strtof(text, &end);
  if (end == text || *end || !(value >= 0 && value <= 1)) {
    fail(Exit::bad_input, "%s takes a number from 0 to 1, not '%s'", what, text);
  }
  return value;
}

}  // namespace

int parse_runs(const char* what, const char* text) { return whole_number(what, text, 1, kMaxRuns); }

Arguments parse_arguments(int count, char** words) {
  Arguments arguments;
  const char* not_for_check = nullptr;
  for (int at = 1; at < count; ++at) {
    char* flag = words[at];
    char* joined = strchr(flag, '=');
    if (joined) *joined++ = '\0';
    const auto is = [&](const char* name) { return strcmp(flag, name) == 0; };
    const auto value = [&]() -> const char* {
      if (joined) return joined;
      if (at + 1 == count) fail(Exit::bad_input, "%s needs a value; see --help", flag);
      return words[++at];
    };
    const auto on = [&] {
      if (joined) fail(Exit::bad_input, "%s takes no value", flag);
      return true;
    };
    if (!is("--check") && !is("--threads") && !is("--weights")) not_for_check = flag;
    if (is("--threads")) {
      arguments.threads = whole_number(flag, value(), 1, EDGEINFER_MAX_THREADS);
    } else if (is("--runs")) {
      arguments.runs = parse_runs(flag, value());
    } else if (is("--warmup")) {
      arguments.warmup = whole_number(flag, value(), 0, kMaxRuns);
    } else if (is("--samples")) {
      arguments.samples = parse_runs(flag, value());
    } else if (is("--duration")) {
      arguments.duration_seconds = seconds(flag, value());
    } else if (is("--weights")) {
      arguments.weights = value();
    } else if (is("--input")) {
      arguments.input = value();
    } else if (is("--shape")) {
      if (arguments.shape_count == Arguments::kMostShapes)
        fail(Exit::bad_input, "too many --shape");
      arguments.shapes[arguments.shape_count++] = value();
    } else if (is("--image")) {
      arguments.image = value();
    } else if (is("--predict")) {
      arguments.predict = value();
    } else if (is("--decode")) {
      arguments.decode = value();
    } else if (is("--confidence")) {
      arguments.confidence = fraction(flag, value());
    } else if (is("--iou")) {
      arguments.iou = fraction(flag, value());
    } else if (is("--max-detections")) {
      arguments.max_detections = whole_number(flag, value(), 0, kMaxRuns);
    } else if (is("--masks")) {
      arguments.masks = on();
    } else if (is("--output")) {
      arguments.output = value();
    } else if (is("--dump")) {
      arguments.dump = value();
    } else if (is("--check")) {
      arguments.check = value();
    } else if (is("--layers")) {
      arguments.layers = on();
    } else if (is("--serve")) {
      arguments.serve = on();
    } else if (is("--help") || is("-h")) {
      fputs(kHelp, stdout);
      exit(0);
    } else {
      fail(Exit::bad_input, "unknown option '%s'; see --help", flag);
    }
  }
  if (arguments.check && not_for_check)
    fail(Exit::bad_input, "give --check or %s, not both", not_for_check);
  if (arguments.input && arguments.shape_count)
    fail(Exit::bad_input, "give --input or --shape, not both: the file has its own shapes");
  if (arguments.input && arguments.image)
    fail(Exit::bad_input, "give --input or --image, not both");
  if (arguments.samples &&
      (!arguments.input || !arguments.output || arguments.dump || arguments.serve))
    fail(Exit::bad_input, "--samples needs --input and --output, and no --dump or --serve");
  const char* pictures = arguments.predict ? arguments.predict : arguments.decode;
  if (pictures && ((arguments.predict && arguments.decode) || arguments.input || arguments.image ||
                   arguments.output || arguments.dump || arguments.serve))
    fail(Exit::bad_input, "--predict and --decode each take no other file, and no --serve");
  return arguments;
}

}  // namespace EI_NAMESPACE::runtime
