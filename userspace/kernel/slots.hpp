// The kernel's slots for sandboxes, as the daemon sees them. Any thread may read while one adds.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "abi/wire.h"
#include "kernel/mapping.hpp"

namespace bulkhead::kernel {

class Slots {
public:
  [[nodiscard]] std::uint32_t size() const { return size_; }

  bh_sandbox &operator[](std::uint32_t slot) const {
    return chunks_.at(slot / BH_CHUNK_SLOTS)[slot % BH_CHUNK_SLOTS];
  }

  void add(Mapping<bh_sandbox> chunk) {
    chunks_.at(size_ / BH_CHUNK_SLOTS) = std::move(chunk);
    size_ += BH_CHUNK_SLOTS;
  }

private:
  std::array<Mapping<bh_sandbox>, BH_MAX_SANDBOXES / BH_CHUNK_SLOTS> chunks_;
  std::atomic<std::uint32_t> size_ = 0;
};

} // namespace bulkhead::kernel
