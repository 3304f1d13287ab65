// The kernel's list of labelled tasks, for those who measure or end a sandbox.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "schema/record.pb.h"

namespace bulkhead {

// A thread. Ids are the host's.
struct Task {
  std::uint64_t sandbox_id = 0;
  std::uint32_t pid = 0;
  std::uint32_t tid = 0;
  std::uint32_t vpid = 0;
  std::uint32_t parent_pid = 0;
  std::uint64_t start_ns = 0;
  std::uint64_t cpu_ns = 0;
  std::uint64_t written_bytes = 0;
  std::uint64_t setup_since_ns = 0; // 0 for a workload
  std::string name;
};

struct Census {
  // Walks every task of the host once.
  std::function<Result<std::vector<Task>>()> tasks;
  // CPU time and writes count only the tasks that have exited. Costs no system call.
  std::function<pb::Totals(std::uint64_t sandbox_id)> totals;
  // The sandboxes whose cgroups have used CPU time since the last call, as far as a read of
  // cpu.stat above them has brought that up to date. Nothing if that cannot be told.
  std::function<std::optional<std::vector<std::uint64_t>>()> have_run;
};

} // namespace bulkhead
