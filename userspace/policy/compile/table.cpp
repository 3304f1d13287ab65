#include "policy/compile/table.hpp"

#include <array>
#include <cstring>
#include <utility>

namespace bulkhead::policy {
namespace {

// With its map, and one byte more, so that the end is always within a page that exists.
constexpr std::size_t largest_state_bytes = BH_LARGEST_NODE_BYTES + 256 + 1;

} // namespace

TableWriter::TableWriter() {
  table_.pages_.emplace_back();
  add_node(BH_FINAL, 0, 0, {}); // BH_DEAD_STATE
}

std::size_t TableWriter::left_in_page() const {
  return BH_PAGE_BYTES - (table_.end_ % BH_PAGE_BYTES);
}

void TableWriter::make_room(std::size_t bytes) {
  if (left_in_page() <= bytes) {
    table_.end_ += left_in_page();
    table_.pages_.emplace_back();
    maps_.clear();
  }
}

std::uint32_t TableWriter::append(const void *bytes, std::size_t size) {
  std::memcpy(&table_.pages_.back().bytes[table_.end_ % BH_PAGE_BYTES], bytes, size);
  return std::exchange(table_.end_, table_.end_ + size);
}

std::uint32_t TableWriter::begin_state() {
  make_room(largest_state_bytes);
  return table_.end_;
}

bool TableWriter::add_only_byte(std::uint8_t byte) {
  if (byte >= BH_FINAL || left_in_page() <= largest_state_bytes) {
    return false;
  }
  append(&byte, 1);
  return true;
}

std::uint32_t TableWriter::add_node(bh_node_kind kind, std::size_t ways, std::uint8_t first,
                                    std::string_view map) {
  const std::uint32_t node = table_.end_;
  const std::uint32_t end = node + BH_N_NEXT + (4 * ways);
  const auto [known, is_new] = maps_.try_emplace(std::string(map), end);
  const std::array<std::uint8_t, BH_N_NEXT> head = {
      static_cast<std::uint8_t>(kind), map.empty() ? std::uint8_t{1} : first,
      static_cast<std::uint8_t>(map.empty() ? 0 : first + map.size() - 1),
      static_cast<std::uint8_t>(known->second), static_cast<std::uint8_t>(known->second >> 8)};
  append(head.data(), head.size());
  table_.end_ = end;
  if (is_new && !map.empty()) {
    append(map.data(), map.size());
  }
  return node;
}

void TableWriter::set_word(std::uint32_t address, std::uint32_t word) {
  std::memcpy(&table_.pages_[bh_page_number(address)].bytes[address % BH_PAGE_BYTES], &word,
              sizeof(word));
}

std::uint32_t TableWriter::add_row(Row row) {
  while (row.size() > 1 && row.back() == row[row.size() - 2]) {
    row.pop_back();
  }
  row.insert(row.begin(), row.size() - 1);
  const std::string_view bytes(reinterpret_cast<const char *>(row.data()),
                               std::span(row).size_bytes());
  const auto [known, is_new] = rows_.try_emplace(std::string(bytes));
  if (is_new) {
    make_room(bytes.size());
    known->second = append(bytes.data(), bytes.size());
  }
  return known->second;
}

void TableWriter::truncate(std::uint32_t size_bytes) {
  table_.end_ = size_bytes;
  table_.pages_.resize(bh_page_number(size_bytes) + 1);
  maps_.clear();
  std::erase_if(rows_, [size_bytes](const auto &row) { return row.second >= size_bytes; });
}

Table TableWriter::finish() && {
  table_.pages_.shrink_to_fit();
  return std::move(table_);
}

} // namespace bulkhead::policy
