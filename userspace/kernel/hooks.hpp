// What each BPF program is for: its hook set, and what is lost without it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/probes.hpp"

namespace bulkhead::kernel {

enum class HookSet : std::uint8_t { inlined, tracepoint };

constexpr std::string_view name_of(HookSet set) {
  return set == HookSet::inlined ? "inline" : "tracepoint";
}

enum class Need : std::uint8_t {
  required, // its set cannot run without it
  wanted,
  spare, // on a kernel that lacks its target, nothing is lost
};

// A row of the table of hooks.
struct Hook {
  std::string name;           // of the BPF program
  std::optional<HookSet> set; // none: both
  Need need = Need::wanted;
  Probe probe = at_the_end;
  std::string_view cost = {};                // what goes uncovered without it
  std::vector<std::string_view> blocks = {}; // rules that can block if it works
  std::string_view renamed = {};             // its target's name in Linux 7
  bool stays =
      false; // it must see what the kernel itself refuses, so it is not moved to the module
  Caller caller = Caller::native;
  std::optional<bool> path_hooks = {}; // only for kernels that have security_path_*, or lack it
  std::uint64_t only_enforces = 0; // if any, it is needed only when one of these kinds is enforced
  std::string entry_point = {};    // of a system call, for a hook that the loader writes
};

const std::vector<Hook> &all_hooks();

struct HookStatus {
  const Hook *row = nullptr;
  std::string name;
  std::string target;                        // the kernel function or tracepoint
  std::string failure = {};                  // empty: its self-test event came back
  bool in_module = false;                    // it is a program of the BPF security module
  std::optional<int> cgroup_attachment = {}; // the type of it, for a cgroup program
  bool is_dormant = false;                   // no policy has needed it so far
  // For a hook on an entry point: its number, that function's id, and the program that it leads to.
  std::uint8_t entry = 0;
  std::uint32_t function_id = 0;
  std::string leads_to = {};

  [[nodiscard]] bool wakes_for(std::uint64_t enforced_kinds) const {
    return is_dormant && (row->only_enforces & enforced_kinds) != 0;
  }
  [[nodiscard]] bool is_live() const { return failure.empty() && !is_dormant; }
};

// What goes uncovered for want of this hook.
std::string cost_of(const HookStatus &hook);

// What the set cannot see or do even when all its hooks work.
std::vector<std::string> limits_of(HookSet set);

} // namespace bulkhead::kernel
