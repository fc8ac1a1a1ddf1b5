// Usage: guarded REGIONS start|end THREADS [SIZE...]. Runs the network with that edge of every
// region against a page that cannot be touched, and prints each layer's number as it starts.
//
// REGIONS has, for each region, three 64-bit words (kind, number, bytes), and then the bytes of a
// weight or an input.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "model/network.h"

namespace EI_NAMESPACE {

// One item after another, which is a schedule that the pool could pick too.
void run_on_pool(ThreadPool&, int items, Task task, const void* closure) {
  for (int item = 0; item < items; ++item) task(closure, item, 0);
}

namespace runtime {

constexpr int kMostRegions = 1 << 14;
// Far enough for a row or a panel too many.
constexpr std::size_t kGuardBytes = 1 << 20;

std::byte* regions[kKinds][kMostRegions];
CallFrame the_frame;

std::byte* region(Kind kind, int number) { return regions[kind][number]; }

bool CallFrame::enter(int layer, bool is_needed) const {
  dprintf(STDOUT_FILENO, "%d\n", layer);
  the_frame.scratch = region(kScratch, layer);
  return is_needed;
}

void map_regions(FILE* file, bool guards_end) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  for (std::uint64_t head[3]; fread(head, sizeof head, 1, file) == 1;) {
    const auto [kind, number, bytes] = head;
    const std::size_t usable = (bytes + page - 1) / page * page;
    void* mapping =
        mmap(nullptr, usable + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || number >= kMostRegions) exit(2);
    std::byte* pages = static_cast<std::byte*>(mapping) + kGuardBytes;
    std::byte* start = regions[kind][number] = guards_end ? pages + usable - bytes : pages;
    mprotect(pages, usable, PROT_READ | PROT_WRITE);
    if (kind != kWeights && kind != kInput) continue;
    if (fread(start, 1, bytes, file) != bytes) exit(2);
    mprotect(pages, usable, PROT_READ);
  }
}

}  // namespace runtime
}  // namespace EI_NAMESPACE

int main(int count, char** words) {
  using namespace EI_NAMESPACE;
  runtime::map_regions(fopen(words[1], "rb"), words[2][0] == 'e');
  runtime::the_frame.threads = atoi(words[3]);
  runtime::the_frame.pool = reinterpret_cast<ThreadPool*>(&runtime::the_frame);
  for (int at = 4; at < count; ++at) runtime::the_frame.sizes[at - 4] = atoi(words[at]);
  network::infer(runtime::the_frame);
}
