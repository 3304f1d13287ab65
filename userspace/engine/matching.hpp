// Whether a rule's conditions hold, where the kernel may have kept only the start of a field.
#pragma once

#include <cstdint>

#include "engine/view.hpp"
#include "policy/condition.hpp"

namespace bulkhead::engine {

using policy::Truth;

Truth truth_of(const policy::Condition &condition, const View &view);
Truth truth_of(const policy::Conditions &conditions, const View &view);
Truth truth_of(const policy::Rule &rule, const View &view);

// An ordinary read, or a write to own storage: only a rule that watches those sees it.
bool is_ordinary(const Occurrence &occurrence);

// Most rules are passed over by this alone.
inline bool is_in_reach(const policy::Plan &plan, const Occurrence &occurrence) {
  return (plan.verdicts & occurrence.verdict) != 0 ||
         (has_bit(plan.watches, occurrence.trigger) && is_ordinary(occurrence));
}

// With the rule's verdicts, and for an exec as the program or else as its script. Leaves `view`
// showing whichever matched.
Truth matches(const policy::Rule &rule, View &view);

// The rules that may match, in the policy's order. The result may be `candidates`.
const std::vector<std::uint32_t> &rules_for(View &view, std::vector<std::uint32_t> &candidates);

} // namespace bulkhead::engine
