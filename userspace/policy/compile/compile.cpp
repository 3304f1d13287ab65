// Gives each profile its index and its action for each rule, and fills in the kernel's head.
#include <algorithm>
#include <unordered_map>

#include <fmt/format.h>

#include "abi/anchors.h"
#include "abi/judge.h"
#include "base/hash.hpp"
#include "policy/compile/compiled.hpp"

namespace bulkhead::policy {
namespace {

// Live sandboxes hold an index, so one that has just been freed is the last to be given out again.
std::uint32_t assign_indexes(std::vector<Profile> &profiles, std::vector<std::uint64_t> previous) {
  previous.resize(std::min<std::size_t>(previous.size(), BH_MAX_PROFILES));
  std::size_t count = 1;
  std::array<bool, BH_MAX_PROFILES> taken{true};
  std::vector<Profile *> newcomers;
  std::unordered_map<std::uint64_t, std::uint32_t> earlier;
  for (std::uint32_t index = 0; index < previous.size(); ++index) {
    earlier.try_emplace(previous[index], index);
  }
  for (Profile &profile : std::span(profiles).first(profiles.size() - 1)) {
    const auto kept = earlier.find(hash_bytes(profile.name));
    const std::uint32_t index = kept == earlier.end() ? 0 : kept->second;
    if (std::exchange(taken[index], true)) {
      newcomers.push_back(&profile);
    } else {
      profile.index = index;
      count = std::max<std::size_t>(count, index + 1);
    }
  }
  previous.resize(BH_MAX_PROFILES);
  auto next = newcomers.begin();
  for (const bool just_freed : {false, true}) {
    for (std::uint32_t index = 1; index < BH_MAX_PROFILES && next != newcomers.end(); ++index) {
      if (!taken[index] && (previous[index] != 0) == just_freed) {
        taken[index] = true;
        (*next++)->index = index;
        count = std::max<std::size_t>(count, index + 1);
      }
    }
  }
  return static_cast<std::uint32_t>(count);
}

// A key that was written for the user's own `agent` or `behaviour` rules, before any were shipped,
// does not reach the shipped ones.
const Profile::Response *response_for(const Rule &rule, const Profile &profile,
                                      const Document &document) {
  const Profile::Response *response = profile.response_for(rule.id);
  const bool is_users_family = response != nullptr &&
                               (response->key == "agent" || response->key == "behaviour") &&
                               rule.shipped && !profile.knows_agents &&
                               std::ranges::any_of(document.rules, [response](const Rule &other) {
                                 return !other.shipped && covers(response->key, other.id);
                               });
  return is_users_family ? nullptr : response;
}

bool uses_anchor(const Profile &profile, bh_anchor anchor) {
  return std::ranges::any_of(profile.lines, [anchor](const auto &line) {
    return line.first.second.starts_with(anchor_names.at(anchor));
  });
}

Action settle_action(const Rule &rule, const Profile &profile, const Plan &plan,
                     Document &document) {
  if (!applies_to(rule, profile)) {
    return Action::ignore;
  }
  const Profile::Response *response = response_for(rule, profile, document);
  const Action action = response == nullptr ? rule.action : response->action;
  const bool by_id = response != nullptr && response->key == rule.id;
  const RuleOrigin &origin = document.origins[rule.index];
  if (origin.only_alerts && action > Action::alert) {
    if (by_id) {
      document.warnings.push_back(
          fmt::format("{}: rule {} only ever alerts", response->where, quote(rule.id)));
    }
    return Action::alert;
  }
  if (response != nullptr && action == Action::block && !plan.obstacle.empty() &&
      (by_id || !origin.user_defined_at.empty())) {
    document.warnings.push_back(fmt::format("{}: `block` will not be enforced for rule {}: {}",
                                            response->where, quote(rule.id), plan.obstacle));
  }
  return action;
}

void plan_rules(Document &document, Compiled &compiled) {
  for (Rule &rule : document.rules) {
    const Plan &plan = compiled.plans.emplace_back(plan_rule(rule));
    const std::string &asked_at = document.origins[rule.index].block_asked_at;
    if (!asked_at.empty() && !plan.obstacle.empty()) {
      throw Invalid(asked_at, fmt::format("rule {} cannot `block`, because it cannot be decided in "
                                          "the kernel: {}. `alert`, `freeze` and `kill` work",
                                          quote(rule.id), plan.obstacle));
    }
    rule.needs_violation = (plan.verdicts & BH_V_SEEN) == 0;
    std::vector<std::uint32_t> &exceptions = compiled.exceptions_of.emplace_back();
    for (std::uint32_t index = 0; index < document.exceptions.size(); ++index) {
      if (covers(document.exceptions[index].rule, rule.id)) {
        exceptions.push_back(index);
      }
    }
  }
}

bh_profile describe_profile(const Profile &profile, const Document &document,
                            const Compiled &compiled) {
  bh_profile result{};
  result.name_hash = hash_bytes(profile.name);
  result.forks_per_second = profile.budget.forks_per_second.value_or(0);
  result.runtimes = profile.match.runtimes != 0 ? profile.match.runtimes : ~0U;
  result.flags = bh_if(!profile.deny_write.empty(), BH_P_DENIES_WRITE) |
                 bh_if(!profile.deny_exec.empty(), BH_P_DENIES_EXEC) |
                 bh_if(profile.allow_dns.has_value(), BH_P_LISTS_DNS) |
                 bh_if(profile.match.needs_metadata(), BH_P_NEEDS_METADATA) |
                 bh_if(profile.supervisor, BH_P_SUPERVISOR) |
                 bh_if(!profile.deny_read.empty(), BH_P_DENIES_READ) |
                 bh_if(uses_anchor(profile, BH_WORKSPACE), BH_P_USES_WORKSPACE) |
                 bh_if(uses_anchor(profile, BH_HOME), BH_P_USES_HOME) |
                 bh_if(!profile.match.program.empty(), BH_P_BY_PROGRAM) |
                 bh_if(profile.dry_run, BH_P_DRY_RUN) |
                 bh_if(profile.lists_names, BH_P_LISTS_NAMES) |
                 bh_if(has_names(profile.deny_connect), BH_P_DENIES_NAMES) |
                 bh_if(!profile.deny_connect.empty(), BH_P_DENIES_CONNECT) |
                 bh_if(!profile.deny_dns.empty(), BH_P_DENIES_DNS) |
                 bh_if(profile.allow_exec.has_value(), BH_P_LISTS_EXEC) |
                 bh_if(profile.allow_write.has_value(), BH_P_LISTS_WRITES) |
                 bh_if(profile.match.makes_sandboxes(), BH_P_MAKES_SANDBOXES);
  for (const Rule &rule : document.rules) {
    const Plan &plan = compiled.plans[rule.index];
    const Action action = compiled.actions[profile.index][rule.index];
    if (has_bit(rule.triggers, BH_CONNECT) && action >= Action::block) {
      result.flags |=
          plan.obstacle.empty() ? BH_P_GATES_CONNECT : bh_if(action > Action::block, BH_P_IN_HASTE);
    }
    if (has_bit(rule.triggers, BH_EXEC) && action >= Action::block && plan.obstacle.empty() &&
        (plan.names_subject || (plan.verdicts & ~(BH_V_OUTER_WALL | BH_V_RUNTIME_HOOK)) != 0)) {
      result.flags |= BH_P_GATES_EXEC;
    }
    if (action != Action::ignore) {
      result.flags |= bh_if(plan.watches & bits(BH_READ), BH_P_WATCHES_READS) |
                      bh_if(plan.watches & bits(BH_WRITE), BH_P_WATCHES_WRITES);
    }
    if (action < Action::block || plan.names_subject || !plan.obstacle.empty()) {
      continue;
    }
    for (std::uint32_t kind = 0; kind < BH_KINDS; ++kind) {
      const std::uint64_t verdicts = bh_if(has_bit(rule.triggers, kind), plan.verdicts);
      result.denies[kind] |= verdicts;
      result.kills[kind] |= bh_if(action == Action::kill, verdicts);
    }
  }
  return result;
}

// Profiles are of one class if the rules that name a target come to the same under them.
void classify_profiles(const Document &document, Compiled &compiled) {
  std::vector<std::string> signatures(document.profiles.size());
  for (const Rule &rule : document.rules) {
    const Plan &plan = compiled.plans[rule.index];
    if (!plan.names_subject || !plan.obstacle.empty()) {
      continue;
    }
    std::vector<Line> lines = lines_of(rule);
    std::erase_if(lines, [](const Line &line) { return line->field != FieldId::sandbox_profile; });
    for (std::size_t position = 0; position < signatures.size(); ++position) {
      const Profile &profile = document.profiles[position];
      const Action action = compiled.actions[profile.index][rule.index];
      signatures[position] += static_cast<char>(action < Action::block ? Action::ignore : action);
      for (std::size_t i = 0; i < lines.size() && action >= Action::block; ++i) {
        signatures[position] += static_cast<char>(truth_under(profile, *lines[i].condition));
      }
    }
  }
  std::unordered_map<std::string_view, std::uint16_t> classes;
  for (std::size_t position = 0; position < signatures.size(); ++position) {
    const auto [known, is_new] = classes.try_emplace(signatures[position], classes.size() + 1);
    compiled.by_index[document.profiles[position].index].rule_class = known->second;
    if (is_new) {
      compiled.rule_classes.push_back(position);
    }
  }
}

void keep_unsorted_lookups(const Document &document, Compiled &compiled) {
  for (const Profile &profile : document.profiles) {
    const auto marks = compiled.marks(BH_S_NAME, std::string{BH_LOOKED_UP}, profile.index);
    if (profile.allow_dns && (marks & BH_N_UNSORTED) != 0) {
      compiled.dns_names[profile.index] =
          std::vector<Glob>(profile.allow_dns->begin(), profile.allow_dns->end());
    }
  }
}

void index_rules(const Document &document, Compiled &compiled) {
  compiled.head.urgent_kinds = triggers_with(BH_K_URGENT);
  for (const Rule &rule : document.rules) {
    for (std::uint32_t trigger = 0; trigger < trigger_count; ++trigger) {
      if (has_bit(rule.triggers, trigger)) {
        compiled.rules_on[trigger].push_back(rule.index);
      }
    }
    // A shipped rule that only alerts is not worth waking the daemon for every exec and connect.
    const bool can_wait = rule.shipped && (rule.triggers & ~bits(BH_EXEC, BH_CONNECT)) == 0 &&
                          std::ranges::all_of(document.profiles, [&](const Profile &profile) {
                            return compiled.actions[profile.index][rule.index] <= Action::alert;
                          });
    compiled.head.urgent_kinds |=
        rule.needs_violation || can_wait ? 0 : rule.triggers & event_triggers;
    compiled.uses_hashes |= mentions(lines_of(rule), FieldId::sha256);
  }
  for (const Exception &exception : document.exceptions) {
    compiled.uses_hashes |= mentions(lines_of(exception.match), FieldId::sha256);
  }
  Work left = max_work;
  for (std::uint32_t trigger = 0; trigger < trigger_count; ++trigger) {
    compiled.index_on[trigger] = RuleIndex(document.rules, compiled.rules_on[trigger], left);
  }
}

} // namespace

std::uint32_t Compiled::tally(bh_subject subject, std::uint32_t index,
                              const bh_states &states) const {
  const bh_profile &profile = kernel_profile(index);
  bh_tally sum{0, 0, profile.own[subject].unless_allowed, profile.rule_class};
  for (const bh_part part : {BH_OWN_PLAIN, BH_OWN_WILD}) {
    if (const std::uint32_t row = table.row_of(states.of[part])) {
      bh_tally_own(&sum, table.page_of(row), row);
    }
  }
  if (const std::uint32_t row = shared_row(subject, states)) {
    bh_tally_shared(&sum, table.page_of(row), row);
  }
  return bh_marks_of(&sum);
}

std::shared_ptr<Compiled> compile(Document document,
                                  const std::vector<std::uint64_t> &previous_name_hashes) {
  auto compiled = std::make_shared<Compiled>();
  bh_policy_head &head = compiled->head;
  compiled->by_index.resize(assign_indexes(document.profiles, previous_name_hashes));
  plan_rules(document, *compiled);
  compiled->actions.resize(compiled->by_index.size());
  compiled->dns_names.resize(compiled->by_index.size());
  for (Profile &profile : document.profiles) {
    document.cost.spend(document.cost.find("name", profile.name),
                        4 * profile.respond.size() * document.rules.size());
    for (const Rule &rule : document.rules) {
      const Action action = settle_action(rule, profile, compiled->plans[rule.index], document);
      compiled->actions[profile.index].push_back(action);
      profile.sampled |= action != Action::ignore && has_bit(rule.triggers, on_sample);
      head.enforced_kinds |= bh_if(action > Action::alert, rule.triggers);
    }
    bh_profile &described = compiled->by_index[profile.index];
    described = describe_profile(profile, document, *compiled);
    described.order = profile.index == 0 ? BH_MAX_PROFILES : &profile - document.profiles.data();
    head.profile_flags |= described.flags;
    head.has_sessions |= profile.session.empty() ? 0 : 1;
    head.while_down |= profile.name == document.while_down ? profile.index + 1 : 0;
  }
  classify_profiles(document, *compiled);
  build_tables(document, *compiled);
  for (bh_profile &freed : compiled->by_index) {
    if (freed.name_hash == 0) {
      freed = compiled->by_index[0];
      freed.name_hash = 0;
    }
  }
  keep_unsorted_lookups(document, *compiled);
  index_rules(document, *compiled);

  for (Profile &profile : document.profiles) {
    compiled->profiles.push_back(std::make_shared<const Profile>(std::move(profile)));
  }
  compiled->list_lines = std::move(document.list_lines);
  compiled->shipped_profiles = document.ancestry.shipped_names();
  compiled->rules = std::move(document.rules);
  compiled->exceptions = std::move(document.exceptions);
  compiled->warnings.insert(compiled->warnings.begin(), document.warnings.begin(),
                            document.warnings.end());
  compiled->warnings.insert(compiled->warnings.end(), document.dead_values.begin(),
                            document.dead_values.end());
  compiled->dead_values = std::move(document.dead_values);
  return compiled;
}

} // namespace bulkhead::policy
