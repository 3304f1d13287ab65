// The kernel's room for sandboxes: their slots, and the tables about them. It grows with their
// number, ahead of need, and never shrinks.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "kernel/programs.hpp"
#include "kernel/slots.hpp"

namespace bulkhead::kernel {

// The daemon's side of a map that is declared with TIERS.
struct Tiers {
  InnerMaps maps;
  Fd first;
  Fd annex;

  // False if there is no room.
  bool put(std::uint64_t key, const void *value) const;
  void drop(std::uint64_t key) const;
};

class Room {
public:
  // Takes over what an earlier daemon made.
  static Result<std::unique_ptr<Room>> open(const Programs &programs, bh_state &state);

  // Leaves enough free, beside that many, for those that start before the daemon next looks.
  Result<> provide_for(std::size_t sandboxes);
  [[nodiscard]] bool can_grow() const { return slots_->size() < BH_MAX_SANDBOXES; }

  [[nodiscard]] const std::shared_ptr<Slots> &slots() const { return slots_; }
  [[nodiscard]] const Tiers &tiers(const std::string &name) const { return tiers_.at(name); }

private:
  Room(const Programs &programs, bh_state &state);
  Result<> add_tier(bool is_annex);
  Result<> map_chunk(const Fd &chunk);
  Result<> add_chunk();

  bh_state &state_;
  InnerMaps chunks_;
  int free_slots_;
  std::shared_ptr<Slots> slots_ = std::make_shared<Slots>();
  std::map<std::string, Tiers> tiers_;
};

} // namespace bulkhead::kernel
