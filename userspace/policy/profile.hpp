// One entry of `sandboxes:`: which sandboxes it applies to, and what their job needs.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "abi/vocabulary.h"
#include "schema/finding.hpp"
#include "schema/words.hpp"

namespace bulkhead::policy {

inline constexpr std::string_view default_profile_name = "default";

// By bh_anchor.
inline constexpr auto anchor_names = std::to_array<std::string_view>({"$WORKSPACE", "~"});
// In allow.connect: any port of the loopback addresses but the control ports.
inline constexpr std::string_view loopback_entry = "loopback";

inline bool is_anchored(std::string_view path) {
  return path.starts_with('$') || path.starts_with('~');
}

// Whether `key` of a `respond` names this rule or a family of it.
inline bool covers(std::string_view key, std::string_view rule_id) {
  return rule_id.starts_with(key) && (rule_id.size() == key.size() || rule_id[key.size()] == '.');
}

// Where the entries of a key or list were written, by the key and the entry as it was read. The
// empty entry stands for the key itself.
using Lines = std::map<std::pair<std::string, std::string>, std::string>;

struct CpuBudget {
  double cores = 0;
  std::uint64_t for_ns = 0;
};

// Shares of time stalled, from 0 to 1.
struct PressureBudget {
  std::optional<double> cpu;
  std::optional<double> memory;
  std::optional<double> io;
  std::uint64_t for_ns = 0;
};

struct Budget {
  std::optional<std::uint32_t> forks_per_second;
  std::optional<std::uint64_t> tasks;
  std::optional<std::uint64_t> memory_bytes;
  std::optional<CpuBudget> cpu;
  std::optional<PressureBudget> pressure;
  std::optional<std::uint64_t> open_files;
  std::optional<std::uint64_t> connections;
  std::optional<std::uint64_t> disk_write_bytes;
  std::optional<std::uint64_t> network_send_bytes;
  std::optional<std::uint64_t> lifetime_ns;
  std::optional<std::uint64_t> instances;
};

// Every key that is present must hold; an empty list stands for an absent key.
struct Selector {
  std::vector<std::string> cgroup;
  std::vector<std::string> image;
  std::vector<std::string> container;
  std::vector<std::pair<std::string, std::vector<std::string>>> labels;
  std::vector<std::string> pod;
  std::vector<std::string> pod_namespace;
  std::vector<std::string> launcher;
  std::vector<std::string> program;
  std::vector<std::uint32_t> uid;
  std::uint32_t runtimes = 0; // one bit for each bh_runtime
  bool present = false;       // without `match`, only `bulkhead exec` selects the profile

  [[nodiscard]] bool needs_metadata() const {
    return !image.empty() || !container.empty() || !labels.empty() || !pod.empty() ||
           !pod_namespace.empty();
  }

  // Of the cgroups that it matches, whatever runs in them.
  [[nodiscard]] bool makes_sandboxes() const {
    return !cgroup.empty() && program.empty() && !needs_metadata() &&
           (runtimes == 0 || has_bit(runtimes, BH_RUNTIME_NONE));
  }
};

struct Profile {
  std::string name;
  std::string purpose;
  std::string where;       // file:line
  std::uint32_t index = 0; // what the kernel half knows it by
  bool supervisor = false;
  bool dry_run = false;
  // It has `extends` or `match.program`, so it was written with the agent rules in mind.
  bool knows_agents = false;
  bool sampled = false; // some rule `on: sample` applies to it
  Selector match;
  std::vector<std::string> extends;
  std::vector<std::string> users; // names, numbers, and groups after a %
  std::vector<std::string> session;
  std::uint64_t required = 0; // one bit for each Requirement

  // Paths may start with an anchor. An allow list that is present but empty allows nothing.
  std::optional<std::vector<std::string>> allow_write;
  std::optional<std::vector<std::string>> allow_exec;
  std::optional<std::vector<std::string>> allow_connect;
  std::optional<std::vector<std::string>> allow_dns;
  std::optional<std::vector<std::string>> allow_listen;
  bool lists_names = false; // allow_connect has a name
  std::vector<std::string> allow_read;
  std::uint64_t allow_capabilities = 0;
  std::vector<std::string> deny_write;
  std::vector<std::string> deny_exec;
  std::vector<std::string> deny_read;
  std::vector<std::string> deny_connect;
  std::vector<std::string> deny_dns;
  Lines lines;

  Budget budget;
  std::vector<std::string> scratch;

  struct Response {
    std::string key; // a rule's id, or a leading part of it that ends before a dot
    Action action = Action::alert;
    std::string where;
  };
  std::vector<Response> respond;

  [[nodiscard]] bool limits_lookups() const { return allow_dns || lists_names; }

  // The response that covers a rule most closely, or null.
  [[nodiscard]] const Response *response_for(std::string_view rule_id) const {
    const Response *best = nullptr;
    for (const Response &response : respond) {
      if (covers(response.key, rule_id) &&
          (best == nullptr || response.key.size() > best->key.size())) {
        best = &response;
      }
    }
    return best;
  }
};

// Whether it requires something that only a look at the running sandbox can tell.
inline bool is_inspected(const Profile &profile) {
  return (profile.required & inspected_requirements) != 0;
}

inline constexpr std::string_view exec_cgroup_family = "bulkhead-exec-";

// How the name of a cgroup that `bulkhead exec` makes for this profile starts. Hex digits and
// ".scope" follow.
inline std::string exec_cgroup_prefix(std::string_view profile_name) {
  std::string prefix(exec_cgroup_family);
  for (const char c : profile_name) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    prefix += plain ? c : '_';
  }
  return prefix + '-';
}

// From the name of such a cgroup: the profile's part, and the first digits.
inline std::string exec_short_name(std::string_view cgroup_name) {
  constexpr std::size_t digits = 6;
  cgroup_name.remove_prefix(exec_cgroup_family.size());
  std::string name(cgroup_name.substr(0, cgroup_name.rfind('-') + 1 + digits));
  std::ranges::replace(name, '_', '-');
  return name;
}

} // namespace bulkhead::policy
