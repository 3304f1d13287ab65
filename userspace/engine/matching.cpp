#include "engine/matching.hpp"

#include <algorithm>

namespace bulkhead::engine {
namespace {

using policy::Modifier;

bool holds_whatever_follows(const policy::Condition &condition, std::string_view start) {
  return condition.holds_text(start) && condition.holds_text(std::string(start) + "\1/\1");
}

bool could_go_on_to_hold(const policy::Condition &condition, std::string_view start) {
  const Modifier modifier = condition.modifier;
  if (condition.ignores_case || (modifier != Modifier::equals && modifier != Modifier::prefix &&
                                 modifier != Modifier::glob)) {
    return true;
  }
  return std::ranges::any_of(condition.texts, [&](std::string_view text) {
    text = modifier == Modifier::glob ? text.substr(0, text.find_first_of("*?[")) : text;
    return text.starts_with(start) || (modifier == Modifier::glob && start.starts_with(text));
  });
}

Truth truth_of_partial(const policy::Condition &condition, const Value &value) {
  if (const auto *list = std::get_if<std::span<const std::string_view>>(&value)) {
    const bool holds = condition.holds(list->first(list->size() - 1)) ||
                       holds_whatever_follows(condition, list->back());
    return holds ? Truth::yes : Truth::maybe;
  }
  const auto *start = std::get_if<std::string_view>(&value);
  if (start == nullptr || condition.field == FieldId::file_name) {
    return Truth::maybe;
  }
  if (holds_whatever_follows(condition, *start)) {
    return Truth::yes;
  }
  return could_go_on_to_hold(condition, *start) ? Truth::maybe : Truth::no;
}

Truth truth_of_line(const policy::Condition &line, const View &view) {
  const Value value =
      line.variable.empty() ? view.get(line.field) : line.part_of(view.get(line.field));
  if (view.is_partial(line.field) && line.modifier != Modifier::exists) {
    return truth_of_partial(line, value);
  }
  return policy::truth_if(line.holds(value));
}

template <typename Whole> Truth truth_of_whole(const Whole &whole, const View &view) {
  return policy::evaluate(
      whole, [&view](const policy::Condition &line) { return truth_of_line(line, view); });
}

} // namespace

Truth truth_of(const policy::Condition &condition, const View &view) {
  return truth_of_whole(condition, view);
}

Truth truth_of(const policy::Conditions &conditions, const View &view) {
  return truth_of_whole(conditions, view);
}

Truth truth_of(const policy::Rule &rule, const View &view) {
  return truth_of_whole(rule, view);
}

bool is_ordinary(const Occurrence &occurrence) {
  return (occurrence.trigger == BH_READ || occurrence.trigger == BH_WRITE) &&
         (occurrence.verdict & BH_V_SEEN) == 0 && occurrence.event() != nullptr &&
         (occurrence.event()->facts() & BH_F_SETUP) == 0;
}

Truth matches(const policy::Rule &rule, View &view) {
  const Occurrence &occurrence = view.occurrence;
  const policy::Plan &plan = view.context.policy->compiled().plans[rule.index];
  view.as_script = false;
  if (!is_in_reach(plan, occurrence)) {
    return Truth::no;
  }
  const Truth as_program = truth_of(rule, view);
  if (as_program == Truth::yes || !plan.covers_scripts || occurrence.trigger != BH_EXEC ||
      occurrence.event()->path().empty()) {
    return as_program;
  }
  view.as_script = true;
  const Truth as_script = truth_of(rule, view);
  view.as_script = as_script > as_program;
  return std::max(as_program, as_script);
}

const std::vector<std::uint32_t> &rules_for(View &view, std::vector<std::uint32_t> &candidates) {
  const Occurrence &occurrence = view.occurrence;
  const policy::RuleIndex &index = view.context.policy->compiled().index_on[occurrence.trigger];
  if (!index.has_others()) {
    return index.always();
  }
  if (view.has_partial_fields()) { // what the index looks for may be in the missing part
    return view.context.policy->compiled().rules_on[occurrence.trigger];
  }
  candidates = index.always();
  index.add_others(view, candidates);
  view.as_script = occurrence.trigger == BH_EXEC && !occurrence.event()->path().empty();
  if (view.as_script) {
    index.add_others(view, candidates);
  }
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  return candidates;
}

} // namespace bulkhead::engine
