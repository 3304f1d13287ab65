// Loads the programs of one hook set.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/result.hpp"
#include "kernel/hooks.hpp"
#include "kernel/inner_maps.hpp"
#include "kernel/pins.hpp"

namespace bulkhead::kernel {

// The state that must outlive the daemon. The rest is working memory and caches.
inline constexpr std::array pinned_maps = {
    "profiles",      "tables",      "sandboxes",    "labels",        "stray_labels",
    "cgroup_owners", "root_owners", "ns_owners",    "belongings",    "sandbox_keys",
    "free_slots",    "events",      "state",        "known_paths",   "grants",
    "answers",       "flows",       "sent_readers", "heard_readers", "written"};

struct LoadOptions {
  HookSet set = HookSet::tracepoint;
  bool seccomp_hook = true;
  std::uint32_t ring_bytes = 0;
  std::uint32_t instance = 0;
  std::uint64_t scope_id = 0;
  std::uint32_t scope_level = 0;
  std::uint32_t kills_per_minute = 0;
  bool dry_run = false;
  std::uint64_t enforced_kinds = UINT64_MAX; // hooks that only enforce others are left dormant
};

struct Loaded {
  std::map<std::string, std::shared_ptr<const Fd>, std::less<>> maps;
  std::map<std::string, MapShape, std::less<>> inner_shapes;
  std::map<std::string, Fd> programs;
  std::vector<HookStatus> hooks;
  bool took_over = false;
  bool has_typed_casts = false;
  bool module_gates = false;
  std::string module_refusal;
};

// Takes over the maps in `pins`, if there are any. An optional hook that fails is left out.
Result<Loaded> load_programs(const LoadOptions &options, const Pins &pins);

// Adds the dormant hooks for these kinds. One that does not load gets its failure.
void load_dormant_hooks(Loaded &loaded, std::uint64_t enforced_kinds);

// One message with the cause and the remedy, if this process cannot load the sensor at all.
Result<> check_prerequisites();

} // namespace bulkhead::kernel
