// What a Policy holds, for the engine and the rest of this module.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "policy/compile/decidable.hpp"
#include "policy/compile/policy.hpp"
#include "policy/compile/rule_index.hpp"
#include "policy/compile/table.hpp"
#include "policy/read/document.hpp"

namespace bulkhead::policy {

// Has no entries, and is under no rule.
inline constexpr std::uint32_t no_profile = BH_MAX_PROFILES;

struct Compiled {
  std::string hash;
  std::vector<std::shared_ptr<const Profile>> profiles; // `default` is last
  std::vector<Rule> rules;
  std::vector<Exception> exceptions;
  std::vector<std::string> warnings;
  std::vector<std::string> dead_values;
  Lines list_lines;
  std::set<std::string> shipped_profiles;
  bool uses_hashes = false; // some rule or exception is about a program's

  bh_policy_head head{};
  std::vector<bh_profile> by_index;
  Table table;
  std::vector<std::size_t> rule_classes; // for each, the position of one of its profiles

  std::vector<Plan> plans;                               // by rule
  std::vector<std::vector<std::uint32_t>> exceptions_of; // likewise
  std::map<std::uint64_t, Conditions> sandbox_tests;     // by bh_exception::key
  std::vector<std::vector<Action>> actions;              // by profile index, then by rule
  std::vector<std::vector<Glob>> dns_names; // by profile index, where they are BH_N_UNSORTED
  std::array<std::vector<std::uint32_t>, trigger_count> rules_on;
  std::array<RuleIndex, trigger_count> index_on; // of the same rules

  [[nodiscard]] const bh_profile &kernel_profile(std::uint32_t index) const {
    static constexpr bh_profile none{};
    return index < by_index.size() ? by_index[index] : none;
  }

  // The look-up that the kernel half makes, from its start to its tally.
  [[nodiscard]] bh_states start(bh_subject subject, std::uint32_t index) const {
    const bh_own &own = kernel_profile(index).own[subject];
    return {{own.starts[BH_OWN_PLAIN], own.starts[BH_OWN_WILD], head.shared[subject].start}};
  }

  [[nodiscard]] bh_states run(bh_states states, std::string_view text) const {
    for (std::uint32_t &state : states.of) {
      state = state == BH_DEAD_STATE ? state : table.run(state, text);
    }
    return states;
  }

  [[nodiscard]] std::uint32_t shared_row(bh_subject subject, const bh_states &states) const {
    const std::uint32_t row = table.row_of(states.of[BH_SHARED]);
    return row != 0 ? row : head.shared[subject].plain_row;
  }

  [[nodiscard]] std::uint32_t tally(bh_subject subject, std::uint32_t index,
                                    const bh_states &states) const;

  [[nodiscard]] std::uint32_t marks(bh_subject subject, std::string_view text,
                                    std::uint32_t index) const {
    return tally(subject, index, text.empty() ? bh_states{} : run(start(subject, index), text));
  }
};

// These throw Invalid.
std::shared_ptr<Compiled> compile(Document document,
                                  const std::vector<std::uint64_t> &previous_name_hashes);
void build_tables(Document &document, Compiled &compiled);

} // namespace bulkhead::policy
