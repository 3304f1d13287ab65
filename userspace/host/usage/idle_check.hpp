// Tells from a few reads which sandboxes have run, which spares the others the census.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/folder.hpp"
#include "host/paths.hpp"
#include "schema/census.hpp"

namespace bulkhead::host {

class IdleCheck {
public:
  explicit IdleCheck(std::shared_ptr<const HostPaths> paths) : paths_(std::move(paths)) {}

  // Counts a sandbox in that cgroup in, or with -1 out again.
  void count(std::string_view cgroup, int change);

  // Those that may have run since the last call. Nothing if any may have.
  std::optional<std::vector<std::uint64_t>> have_run(const Census &census);

private:
  [[nodiscard]] Figure used_ns() const;

  std::shared_ptr<const HostPaths> paths_;
  // The scope, or else the top-level cgroups that hold sandboxes; and how many.
  std::map<std::string, int, std::less<>> branches_;
  Figure used_ns_;
};

} // namespace bulkhead::host
