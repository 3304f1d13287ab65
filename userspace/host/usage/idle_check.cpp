#include "host/usage/idle_check.hpp"

#include <utility>

#include "host/cgroup.hpp"

namespace bulkhead::host {
namespace {

constexpr std::size_t max_branches = 16;

} // namespace

void IdleCheck::count(std::string_view cgroup, int change) {
  const std::string branch(paths_->scope.level != 0 ? paths_->scope.path
                                                    : cgroup.substr(0, cgroup.find('/', 1)));
  branches_[branch] += change;
  if (branches_[branch] == 0) {
    branches_.erase(branch);
  }
}

Figure IdleCheck::used_ns() const {
  const Folder root = Folder::open(paths_->mount.path);
  Figure total = 0;
  for (const auto &[branch, sandboxes] : branches_) {
    // The root's own figure is only sampled, and can miss a short run.
    const Figure used = branch.size() > 1 ? use_of(root.below(branch), cpu_resource) : std::nullopt;
    if (!used) {
      return std::nullopt;
    }
    total = *total + *used;
  }
  return total;
}

std::optional<std::vector<std::uint64_t>> IdleCheck::have_run(const Census &census) {
  const Figure before_ns =
      std::exchange(used_ns_, branches_.size() <= max_branches ? used_ns() : std::nullopt);
  if (!used_ns_) {
    return std::nullopt;
  }
  return used_ns_ == before_ns ? std::vector<std::uint64_t>() : census.have_run();
}

} // namespace bulkhead::host
