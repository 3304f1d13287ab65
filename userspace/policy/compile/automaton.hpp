// Turns a set of patterns into an automaton in the table, by subset construction.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "abi/policy.h"
#include "policy/compile/patterns.hpp"
#include "policy/compile/table.hpp"

namespace bulkhead::policy {

// The row for a text that matches exactly those tags, which are sorted. It may add to `work`.
using RowOf = std::function<Row(std::span<const Tag> tags, Work &work)>;

// How many states follow a part of one entry's pattern, counted once for each part.
struct Burden {
  std::size_t states = 0;
  EntryId entry = no_entry;
};

class Automata {
public:
  explicit Automata(Cost &cost) : cost_(cost) {}

  // Returns nothing if the patterns multiply each other's states too far, or the table is full.
  // Throws Invalid if the work passes the policy's limit.
  [[nodiscard]] std::optional<bh_shared> build(const PatternSet &patterns, const RowOf &row_of);

  TableWriter table;
  Burden burden; // the heaviest in the last build, even if it gave up

private:
  Cost &cost_;
};

} // namespace bulkhead::policy
