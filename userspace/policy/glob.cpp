#include "policy/glob.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace bulkhead::policy {
namespace {

ByteSet within_level() {
  return ByteSet().set().reset('/');
}

// Reads the class that opens at `at`, and moves `at` to its closing bracket.
std::optional<ByteSet> read_class(std::string_view glob, std::size_t &at) {
  std::size_t first = at + 1;
  const bool negated = first < glob.size() && (glob[first] == '!' || glob[first] == '^');
  first += negated ? 1 : 0;
  const std::size_t end = glob.find(']', first + 1);
  if (end == std::string_view::npos) {
    return std::nullopt;
  }
  ByteSet bytes;
  for (std::size_t i = first; i < end; ++i) {
    const auto low = static_cast<unsigned char>(glob[i]);
    auto high = low;
    if (i + 2 < end && glob[i + 1] == '-') {
      high = static_cast<unsigned char>(glob[i + 2]);
      i += 2;
    }
    for (unsigned byte = low; byte <= high; ++byte) {
      bytes.set(byte);
    }
  }
  at = end;
  return (negated ? ~bytes : bytes) & within_level();
}

std::optional<char> literal_of(const Token &token) {
  const auto byte = token.kind == Token::Kind::one ? only_byte(token.bytes) : std::nullopt;
  return byte ? std::optional(static_cast<char>(*byte)) : std::nullopt;
}

} // namespace

std::optional<std::uint8_t> only_byte(const ByteSet &bytes) {
  const std::size_t first = bytes._Find_first();
  return first < bytes.size() && bytes._Find_next(first) == bytes.size()
             ? std::optional<std::uint8_t>(first)
             : std::nullopt;
}

Token one_of(std::string_view bytes) {
  Token token;
  for (const char byte : bytes) {
    token.bytes.set(static_cast<unsigned char>(byte));
  }
  return token;
}

Token any_byte() {
  return {Token::Kind::one, ByteSet().set()};
}

Token any_run() {
  return {Token::Kind::run, ByteSet().set()};
}

Pattern literal_pattern(std::string_view text) {
  Pattern pattern;
  pattern.reserve(text.size());
  for (std::size_t i = 0; i < text.size(); ++i) {
    pattern.push_back(one_of(text.substr(i, 1)));
  }
  return pattern;
}

Pattern operator+(Pattern left, const Pattern &right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Pattern glob_pattern(std::string_view glob) {
  Pattern pattern;
  pattern.reserve(glob.size());
  for (std::size_t at = 0; at < glob.size(); ++at) {
    const std::string_view rest = glob.substr(at);
    if (rest.starts_with("**/") && (at == 0 || glob[at - 1] == '/')) {
      pattern.push_back({Token::Kind::levels, ByteSet().set()});
      at += 2;
    } else if (rest.starts_with("**")) {
      pattern.push_back(any_run());
      ++at;
    } else if (rest[0] == '*' || rest[0] == '?') {
      pattern.push_back({rest[0] == '*' ? Token::Kind::run : Token::Kind::one, within_level()});
    } else if (const auto bytes = rest[0] == '[' ? read_class(glob, at) : std::nullopt) {
      pattern.push_back({Token::Kind::one, *bytes});
    } else {
      pattern.push_back(one_of(rest.substr(0, 1)));
    }
  }
  return pattern;
}

bool has_wildcard(std::string_view glob) {
  return glob.find_first_of("*?[") != std::string_view::npos;
}

std::string escape_glob(std::string_view text) {
  std::string glob;
  for (const char byte : text) {
    const bool special = std::string_view("*?[{").find(byte) != std::string_view::npos;
    glob += special ? std::string{'[', byte, ']'} : std::string{byte};
  }
  return glob;
}

std::string_view literal_levels(std::string_view glob) {
  const std::size_t wildcard = glob.find_first_of("*?[");
  if (wildcard == std::string_view::npos) {
    return glob;
  }
  const std::size_t slash = glob.rfind('/', wildcard);
  return glob.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string longest_literal(std::string_view glob) {
  std::string longest;
  std::string run;
  for (const Token &token : glob_pattern(glob.substr(0, max_pattern_bytes))) {
    const std::optional<char> byte = literal_of(token);
    run = byte ? std::move(run) + *byte : "";
    if (run.size() >= longest.size()) {
      longest = run;
    }
  }
  return longest;
}

Glob::Glob(std::string_view glob) {
  const Pattern pattern = glob_pattern(glob.substr(0, max_pattern_bytes));
  auto first = pattern.begin();
  auto last = pattern.end();
  for (; first != last && literal_of(*first); ++first) {
    prefix_ += *literal_of(*first);
  }
  for (; first != last && literal_of(last[-1]); --last) {
    suffix_ += *literal_of(last[-1]);
  }
  std::ranges::reverse(suffix_);
  middle_.assign(first, last);
}

bool Glob::matches(std::string_view text) const {
  if (text.size() < prefix_.size() + suffix_.size() || !text.starts_with(prefix_) ||
      !text.ends_with(suffix_)) {
    return false;
  }
  text = text.substr(prefix_.size(), text.size() - prefix_.size() - suffix_.size());

  // For each token: the text so far ends just before it, or part of the way through its levels.
  enum : std::uint8_t { before = 1, inside = 2 };
  const std::size_t count = middle_.size();
  std::array<std::uint8_t, max_pattern_bytes + 1> at;
  std::fill_n(at.begin(), count + 1, 0);
  const auto skip_empty_matches = [&] {
    for (std::size_t i = 0; i < count; ++i) {
      if (middle_[i].kind != Token::Kind::one) {
        at[i + 1] |= at[i] & before;
      }
    }
  };
  at[0] = before;
  skip_empty_matches();
  for (const char byte : text) {
    at[count] = 0;
    for (std::size_t i = count; i-- > 0;) {
      const Token &token = middle_[i];
      const bool taken = at[i] != 0 && token.bytes[static_cast<unsigned char>(byte)];
      at[i] = 0;
      if (taken && token.kind == Token::Kind::run) {
        at[i] = before;
      } else if (taken && token.kind == Token::Kind::levels) {
        at[i] = inside;
        at[i + 1] |= byte == '/' ? before : 0;
      } else if (taken) {
        at[i + 1] |= before;
      }
    }
    skip_empty_matches();
  }
  return at[count] != 0;
}

} // namespace bulkhead::policy
