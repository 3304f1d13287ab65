#include "policy/read/values.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <utility>

#include <fmt/format.h>
#include <re2/re2.h>

#include "policy/glob.hpp"
#include "schema/words.hpp"

namespace bulkhead::policy {
namespace {

using Unit = std::pair<std::string_view, double>;
constexpr double kib = 1024;
constexpr double largest_figure = 9e18; // fits a signed 64-bit field
constexpr std::size_t max_brace_expansions = 1024;

// A bare K, M, G or T is binary, as for systemd and Docker.
constexpr std::array<Unit, 18> byte_units{{{"", 1},
                                           {"b", 1},
                                           {"k", kib},
                                           {"ki", kib},
                                           {"kib", kib},
                                           {"kb", 1e3},
                                           {"m", 0x1p20},
                                           {"mi", 0x1p20},
                                           {"mib", 0x1p20},
                                           {"mb", 1e6},
                                           {"g", 0x1p30},
                                           {"gi", 0x1p30},
                                           {"gib", 0x1p30},
                                           {"gb", 1e9},
                                           {"t", 0x1p40},
                                           {"ti", 0x1p40},
                                           {"tib", 0x1p40},
                                           {"tb", 1e12}}};
constexpr std::array<Unit, 7> time_units{{{"ms", 1e6},
                                          {"s", 1e9},
                                          {"sec", 1e9},
                                          {"m", 6e10},
                                          {"min", 6e10},
                                          {"h", 36e11},
                                          {"d", 864e11}}};

// Takes one figure and its unit off the front of `text`.
std::optional<double> take_figure(std::string_view &text, std::span<const Unit> units) {
  const auto take = [&text](std::size_t length) {
    const std::string_view part = text.substr(0, length);
    text.remove_prefix(part.size());
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return part;
  };
  const auto number = parse_number(take(text.find_first_not_of("0123456789._")));
  const std::string unit = lower_case(take(text.find_first_of("0123456789 ")));
  const auto found = std::ranges::find(units, unit, &Unit::first);
  if (!number || found == units.end()) {
    return std::nullopt;
  }
  return *number * found->second;
}

void expand_braces(const Node &node, const std::string &glob, EntryId entry, Cost &cost,
                   std::vector<std::string> &out) {
  cost.spend(entry, 400 + (15 * glob.size()));
  for (std::size_t close = glob.find('}'); close != std::string::npos;
       close = glob.find('}', close + 1)) {
    cost.spend(entry, 10 + close);
    const std::size_t open = glob.rfind('{', close);
    if (open == std::string::npos || glob.find(',', open) > close ||
        (open > 0 && glob[open - 1] == '[')) {
      continue;
    }
    for (std::size_t start = open + 1; start <= close;) {
      const std::size_t end = std::min(glob.find(',', start), close);
      expand_braces(node,
                    glob.substr(0, open) + glob.substr(start, end - start) + glob.substr(close + 1),
                    entry, cost, out);
      start = end + 1;
    }
    return;
  }
  if (out.size() == max_brace_expansions) {
    node.refuse(fmt::format("the braces give more than {} paths", max_brace_expansions));
  }
  out.push_back(glob);
}

// The bytes that an anchor takes at the start of a path, after ${WORKSPACE} has been respelled.
std::size_t anchor_bytes(std::string &path) {
  constexpr std::string_view braced = "${WORKSPACE}";
  if (path.starts_with(braced)) {
    path.replace(0, braced.size(), anchor_names.front());
  }
  const std::string_view first = std::string_view(path).substr(0, path.find('/'));
  return std::ranges::count(anchor_names, first) != 0 ? first.size() : 0;
}

std::string clean_path(const Node &node, std::string path, std::string_view what,
                       const Reading &reading, bool anchors) {
  const std::size_t anchor = anchor_bytes(path);
  if (anchor != 0 && !anchors) {
    node.refuse(fmt::format("{} in {} cannot start with {}, which only a profile's `allow` and "
                            "`deny` have; for home folders write /home/*",
                            quote(path), what, path.substr(0, anchor)));
  }
  refuse_variables(node, std::string_view(path).substr(anchor), what, reading);
  if (anchor == 0 && !path.starts_with('/') && !path.starts_with("**")) {
    node.refuse(fmt::format("{} in {} must start with /{} or **", quote(path), what,
                            anchors ? ", ~/, $WORKSPACE" : ""));
  }
  std::string clean;
  for (std::size_t start = 0; start < path.size();) {
    const std::size_t end = std::min(path.find('/', start), path.size());
    const std::string level = path.substr(start, end - start);
    if (level == "..") {
      node.refuse(fmt::format("{} in {} has `..`; write the resolved path", quote(path), what));
    }
    if (!level.empty() && level != ".") {
      clean.append(start == 0 ? "" : "/").append(level);
    }
    start = end + 1;
  }
  return clean.empty() ? "/" : clean;
}

} // namespace

std::string read_variable(const Node &node, std::string_view text) {
  static const re2::RE2 name(R"([A-Za-z_]\w{0,127})");
  if (!re2::RE2::FullMatch(std::string(text), name)) {
    node.refuse(quote(text) + " is not the name of one variable, such as CI_JOB_ID");
  }
  return std::string(text);
}

void refuse_variables(const Node &node, std::string_view text, std::string_view what,
                      const Reading &reading) {
  static const re2::RE2 variable(R"((?:^|[^\[])(\$(?:\{[^}]*\}|[A-Za-z_]\w*)))", re2::RE2::Latin1);
  if (std::string name; !reading.is_stored && text.find('$') != std::string_view::npos &&
                        re2::RE2::PartialMatch(std::string(text), variable, &name)) {
    node.refuse(fmt::format("{} in {} is no variable here. A path in `allow` or `deny` may start "
                            "with $WORKSPACE, or with ~ for the user's home; a plain $ is [$]",
                            quote(name), what));
  }
}

std::vector<std::string> read_paths(const Node &node, std::string_view what, Reading &reading,
                                    const PathOptions &options) {
  const bool sockets = options.sockets;
  Cost &cost = reading.cost;
  std::vector<std::string> places;
  for (const Node *item : node.list()) {
    // YAML reads a lone ~ as null.
    std::string text = options.anchors && item->text == "~"
                           ? "~"
                           : read_glob(*item, fmt::format("an entry of {}", what));
    if (sockets && text.starts_with("unix:")) {
      text.erase(0, text.find(':') + 1);
    }
    std::vector<std::string> expanded;
    const EntryId entry = cost.note(*item, what, item->text);
    expand_braces(*item, text, entry, cost, expanded);
    for (const std::string &place : expanded) {
      places.push_back(sockets && place.starts_with('@')
                           ? place
                           : clean_path(*item, place, what, reading, options.anchors));
      if (options.lines != nullptr) {
        options.lines->try_emplace({std::string(what), places.back()}, item->where());
      }
      cost.note_spelling(entry, what, places.back());
    }
    if (places.size() > max_list_entries) {
      item->refuse(fmt::format("{} has more than {} entries", what, max_list_entries));
    }
  }
  return places;
}

std::optional<double> parse_number(std::string_view text) {
  std::string digits(text);
  std::erase(digits, '_');
  double value = 0;
  const char *const last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, value);
  return error == std::errc{} && end == last && std::isfinite(value) ? std::optional(value)
                                                                     : std::nullopt;
}

bool read_bool(const Node &node, std::string_view what) {
  const std::string word = lower_case(node.scalar(what));
  if (word == "true" || word == "yes" || word == "on") {
    return true;
  }
  if (word != "false" && word != "no" && word != "off") {
    node.refuse(fmt::format("{} must be true or false, not {}", what, quote(node.text)));
  }
  return false;
}

double read_number(const Node &node, std::string_view what) {
  const auto number = parse_number(node.scalar(what));
  if (!number) {
    node.refuse(fmt::format("{} must be a number, not {}", what, quote(node.text)));
  }
  return *number;
}

std::uint64_t read_count(const Node &node, std::string_view what, std::uint64_t least,
                         std::uint64_t most) {
  const auto number = parse_number(node.scalar(what));
  // "1.000" is one to some writers and a thousand to others.
  if (!number || node.text.find('.') != std::string::npos || *number != std::floor(*number) ||
      *number < static_cast<double>(least) || *number > static_cast<double>(most)) {
    node.refuse(fmt::format("{} must be a whole number from {} to {}, not {}", what, least, most,
                            quote(node.text)));
  }
  return static_cast<std::uint64_t>(*number);
}

std::uint64_t read_bytes(const Node &node, std::string_view what) {
  std::string_view text = node.scalar(what);
  const auto bytes = take_figure(text, byte_units);
  if (!bytes || !text.empty() || *bytes > largest_figure) {
    node.refuse(
        fmt::format("{} must be a size such as 512MiB or 2GiB, not {}", what, quote(node.text)));
  }
  return static_cast<std::uint64_t>(*bytes);
}

std::uint64_t read_duration_ns(const Node &node, std::string_view what) {
  std::string_view text = node.scalar(what);
  std::optional<double> total = 0;
  while (total && !text.empty()) {
    const auto part = take_figure(text, time_units);
    total = part ? std::optional(*total + *part) : std::nullopt;
  }
  if (!total || *total < 1 || *total > largest_figure) {
    node.refuse(fmt::format("{} must be a time above zero with a unit, such as 500ms, 30s or "
                            "1h30m, not {}",
                            what, quote(node.text)));
  }
  return static_cast<std::uint64_t>(*total);
}

double read_share(const Node &node, std::string_view what) {
  constexpr std::array<Unit, 1> percent{{{"%", 1}}};
  std::string_view text = node.scalar(what);
  const auto figure = take_figure(text, percent);
  if (!figure || !text.empty() || *figure <= 0 || *figure > 100) {
    node.refuse(fmt::format("{} must be a percentage above 0 and up to 100, such as 60%, not {}",
                            what, quote(node.text)));
  }
  return *figure / 100;
}

Action read_action(const Node &node) {
  return static_cast<Action>(node.choice("action", action_names));
}

unsigned read_capability(const Node &node) {
  Node spelled = node; // Docker and Kubernetes leave out the CAP_
  std::ranges::transform(node.scalar("a capability"), spelled.text.begin(),
                         [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  spelled.text.insert(0, spelled.text.starts_with("CAP_") ? "" : "CAP_");
  return static_cast<unsigned>(spelled.choice("capability", capability_names));
}

std::string read_name(const Node &node, std::string_view what) {
  constexpr std::size_t max_name_bytes = 128;
  const std::string &name = node.scalar(what);
  const bool plain = std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-';
  });
  if (!plain || name.size() > max_name_bytes) {
    node.refuse(fmt::format("{} {} may have only letters, digits, `.`, `_` and `-`, {} at most",
                            what, quote(name), max_name_bytes));
  }
  return name;
}

std::string read_glob(const Node &node, std::string_view what) {
  if (node.scalar(what).size() > max_pattern_bytes) {
    node.refuse(fmt::format("{} is longer than {} bytes", what, max_pattern_bytes));
  }
  return node.text;
}

} // namespace bulkhead::policy
