// Judges what a sandbox did or was given, under its profile. Where the kernel half judges too, this
// makes the same look-ups and calls the same bh_judge().
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "policy/compile/compiled.hpp"
#include "schema/record.pb.h"

namespace bulkhead::policy {

// Where one of an event's paths lies, by bh_anchor. The kernel half has said, unless it lacked the
// home.
using PathPlaces = std::array<std::uint32_t, 2>;
PathPlaces places_of(const pb::Sandbox &sandbox, const pb::Event &event, std::string_view path);
// What follows the anchor, for a place that is not 0.
std::string_view part_below(std::string_view path, std::uint32_t place);

// These give bh_verdict bits. An empty profile whose index
// is `head.columns` judges by the lists alone.
std::uint64_t judge_event(const Compiled &policy, const Profile &profile,
                          const pb::Sandbox &sandbox, const pb::Event &event);
std::uint64_t judge_start(const Profile &profile, const pb::Sandbox &sandbox);

// Where the profile's deny.exec entries lead inside the sandbox.
std::vector<std::string> denied_programs(const Compiled &policy, const Profile &profile,
                                         const pb::Sandbox &sandbox);

// Bare runc gives a container even where a profile's cgroup or no cgroup at all identified it.
inline bool is_container(const pb::Sandbox &sandbox) {
  return sandbox.kind() == BH_CONTAINER || sandbox.runtime() == BH_RUNTIME_OCI;
}

struct Choice {
  std::shared_ptr<const Profile> profile;
  bool pending = false;   // an earlier profile needs names that are still being looked for
  bool uncertain = false; // an earlier profile needs names that were not found
  bool dismissed = false; // a supervisor, the sensor's own, or a cgroup whose other keys fail
};

Choice choose_profile(const Compiled &policy, const pb::Sandbox &sandbox);
// The profile `while_down`, if the policy has one.
std::optional<Choice> choose_while_down(const Compiled &policy);

// A connect to one of the sensor's own sockets, which answer nobody in a sandbox.
bool reaches_sensor(const Compiled &policy, const pb::Event &event);

// Whether it may have names that have not been found.
bool lacks_names(const pb::Sandbox &sandbox);

// Whether the policy makes a sandbox of a cgroup that has no container's shape.
bool selects_cgroup(const Compiled &policy, std::string_view cgroup);

} // namespace bulkhead::policy
