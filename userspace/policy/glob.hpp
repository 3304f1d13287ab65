// Patterns over bytes: the one form behind globs, prefixes and address ranges.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead::policy {

inline constexpr std::size_t max_pattern_bytes = 4096;

using ByteSet = std::bitset<256>;

struct Token {
  enum class Kind : std::uint8_t {
    one,    // one byte of the set
    run,    // any number of them
    levels, // nothing, or anything that ends in a slash
  };
  Kind kind = Kind::one;
  ByteSet bytes;
};

using Pattern = std::vector<Token>;

// If it has exactly one.
std::optional<std::uint8_t> only_byte(const ByteSet &bytes);

Token one_of(std::string_view bytes);
Token any_byte();
Token any_run();
Pattern literal_pattern(std::string_view text);
Pattern operator+(Pattern left, const Pattern &right);

// `*` and `?` stay within a level, `**` crosses levels, and `[a-z]` or `[!a-z]` is a class. A
// backslash is an ordinary byte, because systemd's unit names are full of them.
Pattern glob_pattern(std::string_view glob);

bool has_wildcard(std::string_view glob);

// A glob that matches only `text`.
std::string escape_glob(std::string_view text);

// The leading levels that have no wildcard, without a final slash.
std::string_view literal_levels(std::string_view glob);

// The longest text that is part of everything that the glob matches.
std::string longest_literal(std::string_view glob);

class Glob {
public:
  explicit Glob(std::string_view glob); // of at most max_pattern_bytes

  // Does not allocate or backtrack.
  [[nodiscard]] bool matches(std::string_view text) const;
  [[nodiscard]] std::size_t tokens_tried() const { return middle_.size(); } // for each byte

private:
  std::string prefix_;
  Pattern middle_;
  std::string suffix_;
};

} // namespace bulkhead::policy
