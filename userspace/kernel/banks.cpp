#include "kernel/banks.hpp"

#include <algorithm>
#include <atomic>

#include <bpf/bpf.h>

namespace bulkhead::kernel {
namespace {

template <typename Item> Result<Fd> map_of(const InnerMaps &maps, std::span<const Item> items) {
  Result<Fd> map = maps.make(items.size());
  for (std::uint32_t index = 0; map && index < items.size(); index++) {
    if (bpf_map_update_elem(map->get(), &index, &items[index], BPF_ANY) != 0) {
      return fail_errno("cannot fill the map " + maps.name);
    }
  }
  return map;
}

} // namespace

// A sandbox that the daemon has not heard of missed the last move. It waits for its profile.
bool Banks::move_stragglers() {
  const __u64 current = std::atomic_ref(state_[0].bank).load() * BH_ASSIGNMENT_BANK;
  bool moved = false;
  for (std::uint32_t slot = 0; slot < slots_->size(); slot++) {
    const std::atomic_ref shared((*slots_)[slot].assignment);
    __u64 word = shared.load();
    while (word != 0 && (word & BH_ASSIGNMENT_BANK) != current) {
      if (shared.compare_exchange_weak(word, bh_left_behind(word))) {
        moved |= (word & BH_ASSIGNMENT_PENDING) == 0;
        break;
      }
    }
  }
  return moved;
}

Result<> Banks::stage(const CompiledPolicy &policy) {
  const Result<Fd> profiles = map_of(profiles_, policy.profiles);
  const Result<Fd> table = map_of(tables_, policy.pages);
  if (!profiles || !table) {
    return fail(profiles ? table.error() : profiles.error());
  }
  const std::uint32_t bank = std::atomic_ref(state_[0].bank).load();
  const std::uint32_t spare = (bank + 1) % 2;
  // Putting a map back where it is changes nothing, and waits for the hooks that are running.
  const Fd current = tables_.get(bank);
  for (bool waits = static_cast<bool>(current); waits; waits = move_stragglers()) {
    if (Result<> waited = tables_.set(bank, current); !waited) {
      return waited;
    }
  }
  state_[0].policies[spare] = policy.head;
  const Result<> placed = profiles_.set(spare, *profiles);
  return placed ? tables_.set(spare, *table) : placed;
}

void Banks::flip() {
  std::atomic_ref(state_[0].bank) ^= 1;
  std::atomic_ref(state_[0].generation)++;
}

} // namespace bulkhead::kernel
