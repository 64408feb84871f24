#include "processors.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

#include "exports.h"

namespace {

constexpr double kUnlimited = INT_MAX;

// Version 2 has both numbers in one file. No limit is "max" there, and -1 in version 1.
double quota_in(const std::string &directory) {
  double quota = 0, period = 0;
  if (!(std::ifstream(directory + "/cpu.max") >> quota >> period)) {
    std::ifstream(directory + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(directory + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : kUnlimited;
}

// Every ancestor's limit applies too. In a container, the mount may itself be the process's group.
int processor_quota(const char *membership, const char *mount) {
  double quota = kUnlimited;
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) { // number:controllers:path
    const size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == line.npos)
      continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == line.npos)
      continue;
    const std::string root = mount + std::string(controllers.empty() ? "" : "/cpu");
    const std::string path = line.substr(second + 1) + "/";
    for (size_t end = path.find('/'); end != path.npos; end = path.find('/', end + 1))
      quota = std::min(quota, quota_in(root + path.substr(0, end)));
  }
  return static_cast<int>(std::max(std::round(quota), 1.0));
}

int allowed_processors() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

} // namespace

int usable_processors() {
  const int quota = processor_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return std::clamp(allowed_processors(), 1, quota);
}

SOT_BIND(m) { m.def("processor_quota", processor_quota); }
