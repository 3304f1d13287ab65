// YAML as a plain tree, with aliases and merge keys resolved and every node's line kept.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "schema/words.hpp"

namespace bulkhead::policy {

inline constexpr std::size_t max_policy_bytes = std::size_t{16} << 20; // fits one trace record
inline constexpr std::size_t max_policy_files = 1024;
inline constexpr std::size_t max_expanded_nodes = 1'000'000; // in one file
inline constexpr std::size_t max_list_entries = 200'000;
inline constexpr std::size_t max_nesting = 32;

// Unwinds the parser to the module's entry points, which turn it into a Result.
class Invalid : public std::runtime_error {
public:
  Invalid(const std::string &where, const std::string &cause)
      : std::runtime_error(where + ": " + cause) {}
};

struct Node;
using NodePtr = std::shared_ptr<const Node>;

struct Node {
  enum class Kind : std::uint8_t { null, scalar, list, map };
  struct Entry {
    NodePtr key; // a scalar
    NodePtr value;
  };

  Kind kind = Kind::null;
  std::shared_ptr<const std::string> file;
  int line = 0;
  int column = 0; // from 0
  std::string text;
  std::vector<NodePtr> items;
  std::vector<Entry> entries;
  std::size_t weight = 1; // nodes below it once aliases are expanded; long texts count for more

  // A scalar from the command line.
  static Node of_flag(const std::string &flag, std::string text);
  // A scalar at the same place.
  [[nodiscard]] Node with_text(std::string other) const;
  [[nodiscard]] std::string where() const;
  [[noreturn]] void refuse(const std::string &cause) const;

  // Each refuses a node of another shape, calling it `what`.
  [[nodiscard]] const std::string &scalar(std::string_view what) const;
  [[nodiscard]] const std::vector<Entry> &map(std::string_view what) const;
  void expect_keys(std::string_view what, std::initializer_list<std::string_view> keys) const;

  // Anything but a list reads as a list of one, and null as an empty one.
  [[nodiscard]] std::vector<const Node *> list() const;
  [[nodiscard]] const Node *find(std::string_view key) const;
  [[nodiscard]] const Node &require(std::string_view key, std::string_view what) const;

  // The position of this scalar among `words`. Empty words are gaps in the numbering.
  [[nodiscard]] std::size_t choice(std::string_view what, Words words) const;
};

// A null node if the text holds only comments.
NodePtr parse_yaml(const std::string &file_name, std::string_view text);

// For messages: in quotes, shortened, and with control bytes escaped.
std::string quote(std::string_view text);

// "; did you mean ...?", with the nearest of `words`.
std::string suggest(std::string_view word, Words words);

} // namespace bulkhead::policy
