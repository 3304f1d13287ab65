// Collects what lists, profiles and rules say about one subject, and compiles its automata.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "policy/compile/automaton.hpp"
#include "policy/compile/compiled.hpp"

namespace bulkhead::policy {

using Marks = std::uint32_t; // of bh_mark

// What it means for a pattern to match.
struct Effect {
  static constexpr std::uint32_t every_profile = BH_MAX_PROFILES;

  std::uint32_t profile = every_profile; // its index
  Marks marks = 0;
  bool allows = false; // an allow entry
  bool yields = false; // an allow entry that is at least as specific cancels it
  std::uint32_t specificity = 0;

  auto operator<=>(const Effect &) const = default;
};

// A glob, and the entry that it comes from.
struct Place {
  std::string glob;
  EntryId entry = no_entry;
};
using Places = std::vector<Place>;

class Marker {
public:
  // Thrown where an automaton cannot be built.
  struct Overflow {
    bool of_profile = false;
  };

  Marker(bh_subject subject, Document &source, Compiled &so_far, Automata &automata);

  // All the patterns of one profile come together.
  void add(const Pattern &pattern, const Effect &effect, const PatternSet::Options &options = {});

  // Marks that hold for a profile unless one of its allow entries matches.
  void unless_allowed(const Profile &profile, Marks marks);

  // Adds the rules that name this subject and deny under some profile.
  // Returns whether `only_blocks` left any out.
  bool add_rules(bool only_blocks);

  // The entries of a list, or of a profile's key, but for those that start with an anchor.
  [[nodiscard]] Places places(std::string_view key, const std::vector<std::string> &globs) const;
  [[nodiscard]] Places places(List list) const;
  // The others, as patterns of BH_S_ANCHORED.
  [[nodiscard]] Places anchored(std::string_view key, const std::vector<std::string> &globs,
                                bh_subject subject) const;

  // The host's other names for a glob, after the glob itself.
  [[nodiscard]] Places with_aliases(const Places &written_places) const;

  void finish();

  const Document &document;
  const Compiled &compiled;
  Cost &cost;

  // If set, gives the shared part's row from the marks of the effects that apply.
  std::function<Row(const std::vector<Marks> &)> special_row;

private:
  // One rule, or several simple ones, under the profiles for which its lines on the profile's name
  // come to the same.
  struct RuleTags {
    const Rule *rule = nullptr;
    const Profile *profile = nullptr;
    std::map<const Condition *, Tag> tags;
    std::vector<std::pair<std::uint32_t, Marks>> marks_by_class;
  };

  void finish_profile();
  Tag tag_condition(const Condition &condition, std::optional<Tag> tag);
  void add_rule(const Rule &rule, bool only_blocks);
  [[nodiscard]] Row own_row(std::span<const Tag> tags) const;
  [[nodiscard]] Row shared_row(std::span<const Tag> tags, Work &work) const;

  bh_subject subject_;
  bh_shared &shared_;
  std::vector<bh_profile> &profiles_;
  Automata &automata_;
  std::array<PatternSet, BH_PARTS> patterns_;
  std::uint32_t profile_ = 0;                               // whose own parts those are
  std::unordered_map<std::uint64_t, std::uint32_t> starts_; // of own parts, by their fingerprint
  std::vector<Effect> effects_;                             // by tag
  std::map<Effect, Tag> tags_;
  bool left_out_rules_ = false;
  std::vector<RuleTags> rules_;
  std::map<std::vector<std::pair<std::uint32_t, Marks>>, Tag> simple_rules_;
};

// Each adds the patterns of some subjects. `compact` gives up a little to save a lot of states.
void mark_access(bh_subject subject, bool compact, Marker &marker);
void mark_network(bh_subject subject, bool compact, Marker &marker);
void mark_selection(bh_subject subject, bool compact, Marker &marker);
void mark_agents(bh_subject subject, bool compact, Marker &marker);
void mark_watched(bh_subject subject, bool compact, Marker &marker);

} // namespace bulkhead::policy
