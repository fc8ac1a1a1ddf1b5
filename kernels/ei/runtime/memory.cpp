#include "ei/runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

namespace EI_NAMESPACE::runtime {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
// MADV_POPULATE_WRITE, which older headers lack. Kernels before 5.14 refuse it, at no cost.
constexpr int kPopulateWrite = 23;

std::size_t whole(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

Pages::~Pages() {
  if (mapping_) munmap(mapping_, mapping_bytes_);
}

bool Pages::allocate(std::size_t bytes) {
  const bool huge = bytes >= kHugePage / 2;
  const std::size_t unit = huge ? kHugePage : page_bytes();
  const std::size_t used = whole(bytes, unit);
  // The unit to spare lets the start be aligned. It is never touched, so it costs no memory.
  void* mapping =
      mmap(nullptr, used + unit, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return false;
  mapping_ = mapping;
  mapping_bytes_ = used + unit;
  data_ = align_up(static_cast<std::byte*>(mapping), unit);
  if (huge) madvise(data_, used, MADV_HUGEPAGE);
  return true;
}

void Pages::populate(std::size_t offset, std::size_t bytes) {
  const std::size_t into_page = offset % page_bytes();
  madvise(data_ + offset - into_page, bytes + into_page, kPopulateWrite);
}

void Pages::make_read_only() { mprotect(mapping_, mapping_bytes_, PROT_READ); }

}  // namespace EI_NAMESPACE::runtime
