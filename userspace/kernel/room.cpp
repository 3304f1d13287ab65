#include "kernel/room.hpp"

#include <algorithm>
#include <future>
#include <vector>

#include <bpf/bpf.h>

namespace bulkhead::kernel {
namespace {

constexpr std::size_t least_free_slots = 768;
constexpr std::uint32_t annex_factor = 8;

} // namespace

// As put_entry() and drop_entry() do.
bool Tiers::put(std::uint64_t key, const void *value) const {
  return bpf_map_update_elem(first.get(), &key, value, annex ? BPF_EXIST : BPF_ANY) == 0 ||
         (annex && bpf_map_update_elem(annex.get(), &key, value, BPF_ANY) == 0);
}

void Tiers::drop(std::uint64_t key) const {
  if (bpf_map_delete_elem(first.get(), &key) != 0 && annex) {
    bpf_map_delete_elem(annex.get(), &key);
  }
}

Room::Room(const Programs &programs, bh_state &state)
    : state_(state), chunks_(programs.inner_maps("sandboxes")),
      free_slots_(programs.map_fd("free_slots")) {
  for (const auto &[name, shape] : programs.inner_shapes()) {
    if (shape.type == BPF_MAP_TYPE_HASH) {
      const InnerMaps maps = programs.inner_maps(name);
      tiers_.emplace(name, Tiers{maps, maps.get(0), maps.get(1)});
    }
  }
}

Result<std::unique_ptr<Room>> Room::open(const Programs &programs, bh_state &state) {
  std::unique_ptr<Room> room(new Room(programs, state));
  Result<> ready = room->add_tier(false);
  while (ready && room->slots_->size() < state.slots) {
    ready = room->map_chunk(room->chunks_.get(room->slots_->size() / BH_CHUNK_SLOTS));
  }
  ready = ready ? room->provide_for(0) : ready;
  return ready ? Result<std::unique_ptr<Room>>(std::move(room)) : fail(ready.error());
}

// Side by side, since the kernel has each wait for a grace period.
Result<> Room::add_tier(bool is_annex) {
  std::vector<std::future<Result<>>> jobs;
  for (auto &[name, tiers] : tiers_) {
    Fd &tier = is_annex ? tiers.annex : tiers.first;
    const std::uint32_t first = tiers.maps.shape.entries;
    const std::uint32_t entries =
        is_annex ? std::max<std::uint32_t>(first * annex_factor, BH_MAX_SANDBOXES) : first;
    if (tier) {
      continue;
    }
    state_.namespace_room = name == "ns_owners" ? entries : state_.namespace_room;
    jobs.push_back(std::async(std::launch::async, [&maps = tiers.maps, &tier, entries, is_annex] {
      Result<Fd> made = maps.make(entries);
      const Result<> added = made ? maps.set(is_annex ? 1 : 0, *made) : fail(made.error());
      tier = added ? std::move(*made) : Fd();
      return added;
    }));
  }
  Result<> all;
  for (auto &job : jobs) {
    const Result<> added = job.get();
    all = all ? added : all;
  }
  return all;
}

Result<> Room::map_chunk(const Fd &chunk) {
  return map_array<bh_sandbox>(chunk.get(), BH_CHUNK_SLOTS).map([this](Mapping<bh_sandbox> slots) {
    slots_->add(std::move(slots));
  });
}

Result<> Room::add_chunk() {
  const std::uint32_t first = slots_->size();
  const Result<Fd> chunk = chunks_.make(BH_CHUNK_SLOTS);
  Result<> added = chunk ? add_tier(first >= BH_FIRST_TIER_SLOTS) : fail(chunk.error());
  added = added ? chunks_.set(first / BH_CHUNK_SLOTS, *chunk) : added;
  added = added ? map_chunk(*chunk) : added;
  std::atomic_ref(state_.slots).store(slots_->size());
  for (std::uint32_t slot = first; slot < slots_->size(); slot++) {
    if (bpf_map_update_elem(free_slots_, nullptr, &slot, 0) != 0) {
      return fail_errno("cannot fill the list of free sandbox slots");
    }
  }
  return added;
}

Result<> Room::provide_for(std::size_t sandboxes) {
  Result<> grown;
  while (grown && can_grow() && slots_->size() < sandboxes + least_free_slots) {
    grown = add_chunk();
  }
  return grown;
}

} // namespace bulkhead::kernel
