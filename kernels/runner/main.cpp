// The runner: times the model and hands its tensors out, through the code that applications call.
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "ei/runtime/cpu.h"
#include "runner/arguments.h"
#include "runner/check.h"
#include "runner/failure.h"
#include "runner/json.h"
#include "runner/picture.h"
#include "runner/timing.h"

namespace EI_NAMESPACE::runtime {
namespace {

constexpr int kFormatVersion = 1;

void weights_beside(const char* runner, char (&path)[PATH_MAX]) {
  const char* slash = strrchr(runner, '/');
  const int folder = slash ? static_cast<int>(slash - runner) + 1 : 0;
  snprintf(path, sizeof path, "%.*s../weights.bin", folder, runner);
}

// The path as typed comes first, since a release's runner may be a link into a store of files.
void find_weights(const char* typed, char (&path)[PATH_MAX]) {
  const auto* found_by_shell = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const char* runner = strchr(typed, '/') || !found_by_shell ? typed : found_by_shell;
  weights_beside(runner, path);
  char resolved[PATH_MAX];
  if (access(path, F_OK) != 0 && realpath(runner, resolved)) weights_beside(resolved, path);
}

// getrusage() would not do: its figure starts from that of the process that forked us.
std::size_t peak_memory_bytes() {
  std::size_t kib = 0;
  if (FILE* status = fopen("/proc/self/status", "r")) {
    for (char line[256]; fgets(line, sizeof line, status);) {
      if (strncmp(line, "VmHWM:", 6) == 0) kib = strtoul(line + 6, nullptr, 10);
    }
    fclose(status);
  }
  return kib * 1024;
}

void print_pages(const DebugChecks& checks) {
  printf(", \"page_bytes\": %zu", page_bytes());
  print_json_list("pages", static_cast<std::size_t>(kModel.layers.count), [&](std::size_t index) {
    const int layer = static_cast<int>(index);
    const edgeinfer_pages& pages = checks.pages(layer);
    fputs("{\"layer\": ", stdout);
    print_json_string(kModel.layers[layer].name);
    printf(", \"arena\": %zu, \"weights\": %zu, \"caller\": %zu}", pages.arena, pages.weights,
           pages.caller);
  });
}

void print_sizes(const int* sizes) {
  for (int size = 0; size < kModel.sizes.count; ++size) {
    printf("%s\"%s\": %d", size ? ", " : ", \"sizes\": {", kModel.sizes[size].name, sizes[size]);
  }
  putchar('}');
}

void begin_report(const Session& session) {
  printf("{\"format_version\": %d, \"threads\": %d, \"load_ms\": %.3f, \"structure_hash\": \"%s\"",
         kFormatVersion, session.context().threads(), session.load_ms(), kModel.structure_hash);
}

void end_report() {
  puts("}");
  if (fflush(stdout) != 0) fail(Exit::machine, "cannot write to stdout");
}

Span<const char*> shape_flags(const Arguments& arguments) {
  Span<const char*> flags;
  flags.data = arguments.shapes;
  flags.count = arguments.shape_count;
  return flags;
}

void run_and_report(Session& session, const Arguments& arguments, double started,
                    PictureSize picture) {
  Timings timings;
  measure(session, arguments.runs, arguments.duration_seconds, arguments.layers, timings);
  if (*session.refusal()) {
    begin_report(session);
    fputs(", \"refusal\": ", stdout);
    print_json_string(session.refusal());
    return end_report();
  }
  if (arguments.output) session.write_outputs(arguments.output);
  if (arguments.dump) {
    if (kModel.state.count > 0) {
      session.reset();
      if (arguments.input)
        session.read_inputs(arguments.input);
      else
        session.choose_shapes(shape_flags(arguments));
    }
    session.dump(arguments.dump);
  }

  begin_report(session);
  printf(", \"first_result_ms\": %.3f, \"peak_memory_bytes\": %zu",
         session.first_result_at() - started, peak_memory_bytes());
  print_json_list("samples_ms", timings.runs.size(),
                  [&](std::size_t run) { printf("%.6f", timings.runs[run]); });
  if (arguments.layers) {
    const auto layers = static_cast<std::size_t>(kModel.layers.count);
    print_json_list("layers_ms", layers, [&](std::size_t layer) {
      printf("%.6f", timings.layers.median(layer, layers));
    });
  }
  if (has_shapes()) print_sizes(session.context().shapes().sizes());
  if (arguments.image) print_top_classes(session);
  if (arguments.image) print_detections(session, arguments, picture);
  if (kDebug) print_pages(session.context().checks());
  end_report();
}

void serve(Session& session, Arguments arguments, double started, PictureSize picture) {
  begin_report(session);
  end_report();
  session.serve();
  for (char line[64]; fgets(line, sizeof line, stdin);) {
    line[strcspn(line, "\r\n")] = '\0';
    if (!*line) continue;
    if (strcmp(line, "reset") == 0) {
      session.reset();
      begin_report(session);
      end_report();
      continue;
    }
    if (unsigned long long seed; sscanf(line, "seed %llu", &seed) == 1) {
      session.set_seed(seed);
      begin_report(session);
      end_report();
      continue;
    }
    if (strcmp(line, "predict") == 0 && arguments.input) {
      begin_report(session);
      print_frame_answers(session, arguments);
      end_report();
      continue;
    }
    arguments.runs = parse_runs("--serve", line);
    if (arguments.input) session.read_inputs(arguments.input);
    run_and_report(session, arguments, started, picture);
  }
}

void run_main(int count, char** words) {
  const double started = now_ms();
  const Arguments arguments = parse_arguments(count, words);
  if (const char* feature = missing_feature(kModel.cpu_features)) {
    fail(Exit::machine,
         "this CPU lacks the feature '%s', which the bundle's target needs; build for a target "
         "that fits it (`edgeinfer targets` lists them)",
         feature);
  }
  char beside[PATH_MAX];
  if (!arguments.weights) find_weights(count > 0 ? words[0] : "", beside);
  Session session(arguments.weights ? arguments.weights : beside, arguments.threads);
  if (arguments.check) {
    const double budget_used = check_outputs(session, arguments.check);
    begin_report(session);
    print_json_number("budget_used", budget_used);
    return end_report();
  }
  if (arguments.predict || arguments.decode) {
    begin_report(session);
    print_results(session, arguments);
    return end_report();
  }
  if (arguments.samples) {
    session.run_samples(arguments.samples, arguments.input, arguments.output);
    begin_report(session);
    return end_report();
  }
  session.choose_shapes(shape_flags(arguments));
  if (arguments.input) session.read_inputs(arguments.input);
  const PictureSize picture =
      arguments.image ? read_picture(session, arguments.image) : PictureSize{};
  for (int run = 0; run < arguments.warmup; ++run) session.run();
  if (arguments.serve) {
    serve(session, arguments, started, picture);
  } else {
    run_and_report(session, arguments, started, picture);
  }
}

}  // namespace
}  // namespace EI_NAMESPACE::runtime

int main(int count, char** words) { EI_NAMESPACE::runtime::run_main(count, words); }
