#include "ei/runtime/cgroup.h"

#include "ei/runtime/system_file.h"

namespace EI_NAMESPACE::runtime {
namespace {

enum class Version { v1, v2 };

// Takes the text before the next separator from `rest`. Past the last, that is empty.
char* take(char*& rest, char separator) {
  char* const field = rest;
  while (*rest && *rest != separator) ++rest;
  if (*rest) *rest++ = '\0';
  return field;
}

bool lists_cpu(char* controllers) {
  while (*controllers) {
    if (strcmp(take(controllers, ','), "cpu") == 0) return true;
  }
  return false;
}

// mountinfo writes a space or a backslash in a path as a backslash and three octal digits.
char* unescaped(char* path) {
  char* to = path;
  for (const char* from = path; *from; ++to, ++from) {
    *to = *from;
    if (*from != '\\' || strspn(from + 1, "01234567") < 3) continue;
    *to = static_cast<char>((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
    from += 3;
  }
  *to = '\0';
  return path;
}

int within_own_quota(int threads, const char* directory, Version version) {
  long quota = 0, period = 0;
  if (version == Version::v1) {
    quota = SystemFile(directory, "cpu.cfs_quota_us").number();
    period = SystemFile(directory, "cpu.cfs_period_us").number();
  } else if (SystemFile file(directory, "cpu.max"); char* line = file.line()) {
    quota = strtol(take(line, ' '), nullptr, 10);
    period = strtol(line, nullptr, 10);
  }
  // No limit is written as -1 or "max".
  if (quota <= 0 || period <= 0 || quota / period >= threads) return threads;
  return quota < period ? 1 : static_cast<int>(quota / period);
}

// What `group` adds to `top`, the group at a mount point; null if it is not at or under that.
const char* path_under(const char* top, const char* group) {
  const size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
  const bool under = strncmp(group, top, length) == 0 && (!group[length] || group[length] == '/');
  return under ? group + length : nullptr;
}

int within_quotas_of(int threads, const char* group, Version version) {
  SystemFile mounts("/proc/self", "mountinfo");
  while (char* line = mounts.line()) {
    // ID PARENT DEVICE TOP MOUNT_POINT OPTIONS TAGS... - TYPE SOURCE CONTROLLERS
    char* rest = strstr(line, " - ");
    if (!rest) continue;
    rest += strlen(" - ");
    if (strcmp(take(rest, ' '), version == Version::v1 ? "cgroup" : "cgroup2") != 0) continue;
    take(rest, ' ');
    if (version == Version::v1 && !lists_cpu(rest)) continue;
    for (int field = 0; field < 3; ++field) take(line, ' ');
    const char* const below = path_under(unescaped(take(line, ' ')), group);
    if (!below) continue;

    char directory[PATH_MAX];
    const int length =
        snprintf(directory, sizeof directory, "%s%s", unescaped(take(line, ' ')), below);
    if (length >= PATH_MAX) continue;
    for (int end = length; end >= length - static_cast<int>(strlen(below)); --end) {
      if (end < length && directory[end] != '/') continue;
      directory[end] = '\0';
      threads = within_own_quota(threads, directory, version);
    }
  }
  return threads;
}

}  // namespace

int within_cpu_quota(int threads) {
  SystemFile groups("/proc/self", "cgroup");
  while (char* line = groups.line()) {
    // ID:CONTROLLERS:PATH, where version 2 has no controllers.
    take(line, ':');
    char* const controllers = take(line, ':');
    const Version version = *controllers ? Version::v1 : Version::v2;
    if (version == Version::v2 || lists_cpu(controllers)) {
      threads = within_quotas_of(threads, line, version);
    }
  }
  return threads;
}

}  // namespace EI_NAMESPACE::runtime
