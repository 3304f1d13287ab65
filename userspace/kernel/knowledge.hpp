// What the daemon tells the kernel half that is no part of the policy: homes, running programs and
// grants.
#pragma once

#include <cstdint>
#include <set>
#include <string_view>

#include "abi/wire.h"
#include "base/result.hpp"
#include "kernel/room.hpp"
#include "schema/act.hpp"

namespace bulkhead::kernel {

class Knowledge {
public:
  // Forgets what an earlier daemon granted.
  Knowledge(const Tiers &known_paths, int grants, bh_state &state);

  void set_wall_clock(std::int64_t ahead_ns);
  // Empty: the user has none. If there is no room, the engine judges `~` after the act.
  void set_home(std::uint32_t uid, std::string_view home);
  // For the next scan. Empty: forget it.
  void set_program(std::uint32_t pid, std::uint64_t start_ticks, std::string_view program) const;
  // An `until_ns` of 0 ends it.
  Result<> set_grant(bh_sandbox *slot, std::uint64_t sandbox_id, const Act &act,
                     std::uint64_t until_ns) const;

private:
  void set_path(std::uint64_t key, std::string_view path) const;

  const Tiers &known_paths_;
  int grants_;
  bh_state &state_;
  std::set<std::uint32_t> users_;
};

} // namespace bulkhead::kernel
