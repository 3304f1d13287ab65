// Writes and reads the table that abi/table.h describes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "abi/table.h"

namespace bulkhead::policy {

inline constexpr std::size_t max_table_bytes = std::size_t{128} << 20;

using Row = std::vector<std::uint32_t>;

class Table {
public:
  [[nodiscard]] std::span<const bh_page> pages() const { return pages_; }
  [[nodiscard]] std::uint32_t size_bytes() const { return end_; }

  [[nodiscard]] const bh_page *page_of(std::uint32_t address) const {
    return &pages_[bh_page_number(address)];
  }

  // The state that a text leads to.
  [[nodiscard]] std::uint32_t run(std::uint32_t state, std::string_view text) const {
    for (const auto *at = text.begin(); at != text.end();) {
      // The processor can run ahead while the page stays the same, and in a wildcard the state too.
      const std::uint32_t number = bh_page_number(state);
      const bh_page *page = &pages_[number];
      while (at != text.end() && bh_page_number(state) == number) {
        if (bh_is_final(page, state) != 0) {
          return state;
        }
        if (std::uint64_t bytes = 0; text.end() - at > 8 && bh_can_idle(page, state) != 0) {
          std::memcpy(&bytes, at, sizeof(bytes));
          at += bh_idle_bytes(page, state, bytes);
        }
        std::uint32_t next = 0;
        do {
          next = bh_next_state(page, state, static_cast<std::uint8_t>(*at++));
        } while (next == state && at != text.end() && text.end() - at <= 8);
        state = next;
      }
    }
    return state;
  }

  [[nodiscard]] std::uint32_t row_of(std::uint32_t state) const {
    return bh_row_of(page_of(state), state);
  }

  [[nodiscard]] std::uint32_t word(std::uint32_t row, std::uint32_t number) const {
    return row == 0 ? 0 : bh_word(page_of(row), row, number);
  }

private:
  friend class TableWriter;

  std::vector<bh_page> pages_;
  std::uint32_t end_ = 0;
};

class TableWriter {
public:
  TableWriter();

  // Makes sure of room for a state, and returns its address.
  std::uint32_t begin_state();
  // False if the state must be a node instead.
  bool add_only_byte(std::uint8_t byte);
  // `map` is for the bytes from `first` on. Returns the node's address; its words are set later.
  std::uint32_t add_node(bh_node_kind kind, std::size_t ways, std::uint8_t first,
                         std::string_view map);
  void set_word(std::uint32_t address, std::uint32_t word);
  std::uint32_t add_row(Row row);

  [[nodiscard]] std::uint32_t size_bytes() const { return table_.end_; }
  // Forgets all that was written since the table had that size.
  void truncate(std::uint32_t size_bytes);
  Table finish() &&;

private:
  [[nodiscard]] std::size_t left_in_page() const;
  void make_room(std::size_t bytes);
  std::uint32_t append(const void *bytes, std::size_t size);

  Table table_;
  std::unordered_map<std::string, std::uint32_t> rows_;
  std::unordered_map<std::string, std::uint32_t> maps_; // of the last page
};

} // namespace bulkhead::policy
