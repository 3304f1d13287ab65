#include "policy/compile/marker.hpp"

#include <algorithm>
#include <bit>

#include "abi/anchors.h"
#include "abi/judge.h"

namespace bulkhead::policy {

Marker::Marker(bh_subject subject, Document &source, Compiled &so_far, Automata &automata)
    : document(source), compiled(so_far), cost(source.cost), subject_(subject),
      shared_(so_far.head.shared[subject]), profiles_(so_far.by_index), automata_(automata) {
  for (bh_profile &profile : profiles_) {
    profile.own[subject] = {};
  }
}

void Marker::add(const Pattern &pattern, const Effect &effect, const PatternSet::Options &options) {
  const bool is_own = effect.profile != Effect::every_profile;
  if (is_own && effect.profile != profile_) {
    finish_profile();
    profile_ = effect.profile;
  }
  Effect for_any = effect;
  for_any.profile = 0;
  const auto [tag, added] = tags_.try_emplace(for_any, effects_.size());
  if (added) {
    effects_.push_back(for_any);
  }
  const bh_part part = !is_own ? BH_SHARED : (is_wild(pattern) ? BH_OWN_WILD : BH_OWN_PLAIN);
  cost.spend(options.entry, patterns_.at(part).add(pattern, tag->second, options));
}

// Profiles that extend the same one often have the same wildcards.
void Marker::finish_profile() {
  for (const bh_part part : {BH_OWN_PLAIN, BH_OWN_WILD}) {
    if (patterns_.at(part).nodes.empty()) {
      continue;
    }
    const PatternSet patterns = std::exchange(patterns_.at(part), {});
    const auto [start, is_new] = starts_.try_emplace(patterns.fingerprint());
    if (is_new) {
      const auto built =
          automata_.build(patterns, [this](auto tags, Work &) { return own_row(tags); });
      if (!built) {
        throw Overflow{.of_profile = true};
      }
      start->second = built->start;
    }
    profiles_[profile_].own[subject_].starts[part] = start->second;
  }
}

void Marker::unless_allowed(const Profile &profile, Marks marks) {
  profiles_[profile.index].own[subject_].unless_allowed = marks;
}

Places Marker::places(std::string_view key, const std::vector<std::string> &globs) const {
  Places all;
  for (const std::string &glob : globs) {
    if (!is_anchored(glob)) {
      all.push_back({glob, cost.find(key, glob)});
    }
  }
  return all;
}

Places Marker::anchored(std::string_view key, const std::vector<std::string> &globs,
                        bh_subject subject) const {
  Places all;
  for (const std::string &glob : globs) {
    for (const bh_anchor anchor : {BH_WORKSPACE, BH_HOME}) {
      if (const std::string_view name = anchor_names.at(anchor); glob.starts_with(name)) {
        all.push_back(
            {static_cast<char>(bh_anchor_byte(subject, anchor)) + glob.substr(name.size()),
             cost.find(key, glob)});
      }
    }
  }
  return all;
}

Places Marker::places(List list) const {
  return places(list_names[static_cast<std::size_t>(list)], document.list(list));
}

Places Marker::with_aliases(const Places &written_places) const {
  Places all = written_places;
  for (const auto &[glob, entry] : written_places) {
    for (std::size_t size = 0; size < glob.size() && !document.aliases.empty();) {
      size = std::min(glob.find('/', size + 1), glob.size());
      const std::string rest = glob.substr(size);
      const std::string_view written = std::string_view(glob).substr(0, size);
      for (auto [alias, end] = document.aliases.equal_range(written); alias != end; ++alias) {
        const bool doubled = alias->second.ends_with('/') && !rest.empty();
        all.push_back({escape_glob(alias->second) + rest.substr(doubled ? 1 : 0), entry});
      }
    }
  }
  return all;
}

Tag Marker::tag_condition(const Condition &condition, std::optional<Tag> tag) {
  if (!tag) {
    tag = effects_.size();
    effects_.emplace_back();
  }
  for (std::size_t i = 0; i < condition.texts.size(); ++i) {
    const EntryId entry = cost.find(condition.key, condition.texts[i]);
    cost.spend(entry, 100);
    for (const Pattern &pattern : value_patterns(condition, i, subject_)) {
      cost.spend(entry, patterns_[BH_SHARED].add(pattern, *tag, {.entry = entry}));
    }
  }
  return *tag;
}

void Marker::add_rule(const Rule &rule, bool only_blocks) {
  const std::vector<Line> lines = lines_of(rule);
  std::map<std::vector<Truth>, RuleTags> variants;
  for (const std::size_t position : compiled.rule_classes) {
    const Profile &profile = document.profiles[position];
    const Action action = compiled.actions[profile.index][rule.index];
    if (action < Action::block) {
      continue;
    }
    if (only_blocks && action != Action::block && rule.action != Action::block) {
      left_out_rules_ = true;
      continue;
    }
    std::vector<Truth> by_name;
    by_name.reserve(lines.size());
    for (const Line &line : lines) {
      by_name.push_back(truth_under(profile, *line.condition));
    }
    Marks marks = action == Action::kill ? BH_RULE_MARKS : BH_M_RULE_DENIES;
    marks |= compiled.exceptions_of[rule.index].empty()
                 ? marks * (BH_M_FIRM_DENIES / BH_M_RULE_DENIES)
                 : 0;
    RuleTags &variant = variants[by_name];
    variant.rule = &rule;
    variant.profile = &profile;
    variant.marks_by_class.emplace_back(profiles_[profile.index].rule_class, marks);
  }
  std::vector<Line> named = lines;
  std::erase_if(named, [](const Line &line) { return line->field == FieldId::sandbox_profile; });
  for (auto &[by_name, variant] : variants) {
    // Simple rules with the same effect share a tag, so the automaton need not tell them apart.
    const bool simple = rule.unless.empty() && named.size() == 1 &&
                        std::ranges::none_of(rule.match, &Condition::is_group);
    if (const auto twin = simple_rules_.find(variant.marks_by_class);
        simple && twin != simple_rules_.end()) {
      tag_condition(*named.front().condition, twin->second);
      continue;
    }
    for (const Line &line : named) {
      variant.tags[line.condition] = tag_condition(*line.condition, std::nullopt);
    }
    if (simple) {
      simple_rules_.emplace(variant.marks_by_class, variant.tags.begin()->second);
    }
    rules_.push_back(std::move(variant));
  }
}

bool Marker::add_rules(bool only_blocks) {
  for (const Rule &rule : document.rules) {
    const Plan &plan = compiled.plans[rule.index];
    const auto subjects = subjects_of(std::countr_zero(rule.triggers));
    if (plan.names_subject && plan.obstacle.empty() &&
        std::ranges::count(subjects, subject_) != 0) {
      add_rule(rule, only_blocks);
    }
  }
  return left_out_rules_;
}

// These two are laid out as bh_tally_own() and bh_tally_shared() read them.
Row Marker::own_row(std::span<const Tag> tags) const {
  Row row(2);
  for (const Tag tag : tags) {
    row[0] |= effects_[tag].marks;
    row[1] = std::max(row[1], effects_[tag].allows ? effects_[tag].specificity + 1 : 0);
  }
  return row;
}

Row Marker::shared_row(std::span<const Tag> tags, Work &work) const {
  Row row(1);
  for (const RuleTags &rule : rules_) {
    const auto of_line = [&](const Condition &line) {
      work += 10;
      const auto tag = rule.tags.find(&line);
      return tag == rule.tags.end() ? truth_under(*rule.profile, line)
                                    : truth_if(std::ranges::binary_search(tags, tag->second));
    };
    if (evaluate(*rule.rule, of_line) == Truth::yes) {
      work += rule.marks_by_class.size();
      for (const auto &[rule_class, marks] : rule.marks_by_class) {
        row.resize(std::max<std::size_t>(row.size(), rule_class + 1));
        row[rule_class] |= marks;
      }
    }
  }
  const std::size_t first_level = row.size();
  row[0] = first_level - 1;
  std::size_t levels = 1;
  for (const Tag tag : tags) {
    levels =
        std::max<std::size_t>(levels, effects_[tag].yields ? effects_[tag].specificity + 2 : 0);
  }
  row.resize(first_level + levels);
  for (const Tag tag : tags) {
    const Effect &effect = effects_[tag];
    for (std::size_t level = 0; level < (effect.yields ? effect.specificity + 1 : levels);
         ++level) {
      row[first_level + level] |= effect.marks;
    }
  }
  work += 300 + (8 * row.size()) + (5 * rules_.size()) + (tags.size() * levels);
  return row;
}

void Marker::finish() {
  finish_profile();
  const auto row_of = [this](std::span<const Tag> tags, Work &work) {
    if (!special_row) {
      return shared_row(tags, work);
    }
    std::vector<Marks> marks;
    for (const Tag tag : tags) {
      marks.push_back(effects_[tag].marks);
    }
    const Row row = special_row(marks);
    work += 300 + (8 * row.size());
    return row;
  };
  const auto built = automata_.build(patterns_[BH_SHARED], row_of);
  if (!built) {
    throw Overflow{};
  }
  shared_ = *built;
}

} // namespace bulkhead::policy
