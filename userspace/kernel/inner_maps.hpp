// An array of maps, each of which the daemon makes as large as it needs to be.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/fd.hpp"
#include "base/result.hpp"

namespace bulkhead::kernel {

struct MapShape {
  std::uint32_t type = 0;
  std::uint32_t key_bytes = 0;
  std::uint32_t value_bytes = 0;
  std::uint32_t entries = 0;
  std::uint32_t flags = 0;
};

MapShape shape_of(const Fd &map);

struct InnerMaps {
  std::string name;
  std::shared_ptr<const Fd> outer;
  MapShape shape = {};

  // One that is not yet in the array.
  [[nodiscard]] Result<Fd> make(std::uint32_t entries) const;
  // Returns once every BPF program that was running has ended.
  [[nodiscard]] Result<> set(std::uint32_t index, const Fd &inner) const;
  // Closed if there is none.
  [[nodiscard]] Fd get(std::uint32_t index) const;
};

} // namespace bulkhead::kernel
