// Bringing the kernel half up: load, prepare, attach, prove, pin, adopt.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/banks.hpp"
#include "kernel/mapping.hpp"
#include "kernel/programs.hpp"
#include "kernel/ring.hpp"
#include "kernel/room.hpp"

namespace bulkhead::kernel {

struct SensorOptions {
  std::string hooks = "auto"; // auto, inline or tracepoint
  std::string state_dir;
  std::string own_cgroup; // folders
  std::string scope_cgroup;
  std::uint64_t scope_id = 0;
  std::uint32_t scope_level = 0;
  std::uint32_t ring_bytes = 2U << 20;
  std::uint32_t kills_per_minute = 0;
  bool seccomp_hook = true;
  bool dry_run = false;
  bool persist = false;
  bool every_hook = false; // also those that the policy does not need
};

// The profile indexes in use by a sensor that persists in `state_dir`, for policy::load().
std::vector<std::uint64_t> persisted_profiles(const std::string &state_dir);

// Programs that persist from a version whose maps cannot be taken over. The sandboxes are adopted
// anew, and until each has its profile, these still hold them to the old one.
struct Predecessor {
  Pins pins;
  bool is_replaced = false; // by programs that persist too
  std::uint64_t unread = 0; // messages in its ring
};

void drop_earlier_programs(const Pins &pins, std::uint32_t instance, bool are_replaced);

struct KernelHalf {
  SensorOptions options;
  std::unique_ptr<Programs> programs;
  Mapping<bh_state> state;
  std::unique_ptr<Room> room;
  std::shared_ptr<Banks> banks;
  std::unique_ptr<Ring> ring;
  std::string inline_failure; // why `auto` passed over the inline set
  std::optional<Predecessor> predecessor;
};

// Labels the tasks that are already in sandboxes; or only those whose relatives have labels.
Result<> adopt_tasks(KernelHalf &half, bool repair_only);

// Brings up the dormant hooks, if the policy needs them. One that does not work gets its failure.
Result<> wake_hooks_for(const bh_policy_head &policy, KernelHalf &half);

// Attaches the best hook set that passes its self-test, then adopts the running sandboxes.
Result<KernelHalf> start_kernel_half(const SensorOptions &options, const CompiledPolicy &policy);

} // namespace bulkhead::kernel
