// The kernel's two copies of the policy. Each sandbox's assignment names the one that judges it, so
// a new policy is written to the other, and the sandboxes then move over one by one.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "abi/wire.h"
#include "base/fd.hpp"
#include "kernel/inner_maps.hpp"
#include "kernel/slots.hpp"

namespace bulkhead::kernel {

struct CompiledPolicy {
  const bh_policy_head &head;
  std::span<const bh_profile> profiles;
  std::span<const bh_page> pages;
};

// Owns all that it touches, so that stage() can run on another thread.
class Banks {
public:
  Banks(InnerMaps profiles, InnerMaps tables, Mapping<bh_state> state,
        std::shared_ptr<const Slots> slots)
      : profiles_(std::move(profiles)), tables_(std::move(tables)), state_(std::move(state)),
        slots_(std::move(slots)) {}

  // Waits until no hook can be reading the spare bank, then fills it. Changes no verdict.
  Result<> stage(const CompiledPolicy &policy);
  // New sandboxes get the other bank from now on.
  void flip();

private:
  bool move_stragglers();

  InnerMaps profiles_;
  InnerMaps tables_;
  Mapping<bh_state> state_;
  std::shared_ptr<const Slots> slots_;
};

} // namespace bulkhead::kernel
