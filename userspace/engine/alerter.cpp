#include "engine/alerter.hpp"

#include <algorithm>

#include "abi/judge.h"
#include "engine/exceptions.hpp"
#include "schema/fields.hpp"

namespace bulkhead::engine {
namespace {

// Past these, repeats are not folded but still alert, so no count is ever lost.
constexpr std::size_t max_folds = 8192;
constexpr std::size_t max_folds_per_sandbox = 1024;
constexpr std::size_t max_folds_with_repeats = 1024;

constexpr std::size_t max_awaited_responses = 8192;
constexpr std::uint64_t fold_after_end_ns = 1'000'000'000; // the kernel's last counts may be late
constexpr std::uint64_t window_slices = 1000;

std::uint64_t acts_in(const Occurrence &occurrence) {
  const pb::Event *event = occurrence.event();
  return event != nullptr && event->repeats() != 0 ? event->repeats() : 1;
}

// Sets the alert's count to the number of acts that passed the threshold, or 0. Counting then
// starts again.
void count_towards(SandboxState &sandbox, const Occurrence &occurrence, Alert &alert) {
  const policy::Rule &rule = *alert.rule;
  // Ordinary files are counted apart, so that they bring no kill for the others any nearer.
  Window &window = sandbox.windows[alert.held_back.empty() ? rule.id : rule.id + " ordinary"];
  auto &counts = window.counts;
  const std::uint64_t within_ns = rule.threshold->within_ns;
  while (!counts.empty() && elapsed_ns(counts.front().first, occurrence.time_ns) > within_ns) {
    window.total -= counts.front().second;
    counts.pop_front();
  }
  if (counts.empty() ||
      elapsed_ns(counts.back().first, occurrence.time_ns) > within_ns / window_slices) {
    counts.emplace_back(occurrence.time_ns, 0);
  }
  counts.back().second += acts_in(occurrence);
  window.total += acts_in(occurrence);
  if (!alert.doubt.empty() || (occurrence.verdict & BH_V_UNCERTAIN) != 0) {
    window.doubted_ns = occurrence.time_ns;
  }
  alert.count = window.total < rule.threshold->count ? 0 : window.total;
  if (alert.count == 0) {
    return;
  }
  if (alert.doubt.empty() && window.doubted_ns &&
      elapsed_ns(*window.doubted_ns, occurrence.time_ns) <= within_ns) {
    alert.doubt = "one of the acts counted was not sure to match";
  }
  window = {};
}

// Likewise sets it to 0, unless the act completes the sequence.
void follow_steps(SandboxState &sandbox, const View &view, Alert &alert) {
  auto run = sandbox.windows[alert.rule->id].sequence.advance(*alert.rule, view);
  alert.count = run ? 1 : 0;
  if (run) {
    alert.earlier_steps = std::move(run->acts);
    alert.doubt = run->is_doubted
                      ? "one of the steps was not sure to match, or to come in this order"
                      : alert.doubt;
  }
}

// Of a rule that matches an act whose program has no hash: whether some hash would have stopped it.
bool needs_hash(const policy::Rule &rule, const View &view) {
  return policy::evaluate(rule, [&view](const policy::Condition &line) {
           return line.field == FieldId::sha256 ? Truth::maybe : truth_of(line, view);
         }) != Truth::yes;
}

// The alert for an act that the rule matches. Its count is 0 if there is to be none.
Alert weigh_match(SandboxState &sandbox, const View &view, Alert alert, Truth truth,
                  Output &output) {
  const Occurrence &occurrence = view.occurrence;
  const policy::Rule &rule = *alert.rule;
  const Excuse excuse = find_excuse(rule, view);
  if (excuse.exception != nullptr) {
    output.excepted.emplace_back(*excuse.exception, std::exchange(alert.count, 0));
    return alert;
  }
  if (truth == Truth::maybe) {
    alert.doubt = "the match depends on the part of a field that was cut off";
  } else if (excuse.truth == Truth::maybe) {
    alert.doubt = "an exception may cover it, by something that was cut off or not found";
  } else if (lacks_hash(occurrence) && view.context.policy->compiled().uses_hashes &&
             needs_hash(rule, view)) {
    alert.doubt = "the program's hash is not known";
  } else if (view.as_script && (occurrence.event()->facts() & BH_F_UNRESOLVED) != 0) {
    alert.doubt = "the path comes from the caller's string";
  }
  if (is_ordinary(occurrence) && !rule.needs_violation) {
    if ((occurrence.event()->facts() & (BH_F_UNRESOLVED | BH_F_HARMLESS | BH_F_GUESSED)) != 0) {
      alert.doubt = "the call was refused, or its path comes from the caller's string";
    }
    if (alert.action > Action::alert && !rule.acts_on_any_file && rule.steps.empty()) {
      alert.action = Action::alert;
      alert.held_back = "an ordinary read or own storage, and the rule lacks `any_file: true`";
    }
  }
  if (rule.threshold) {
    count_towards(sandbox, occurrence, alert);
  } else if (!rule.steps.empty()) {
    follow_steps(sandbox, view, alert);
  }
  return alert;
}

std::uint64_t hash_arguments(std::uint64_t hash, const pb::Event &event) {
  for (const std::string &argument : event.process().args()) {
    hash = hash_text(hash, argument);
  }
  return hash;
}

bool looks_at_arguments(const policy::Rule &rule) {
  return std::ranges::any_of(policy::lines_of(rule.match), [](const policy::Line &line) {
    return line->field == FieldId::args || line->field == FieldId::command_line;
  });
}

// What makes two events of one kind the same act.
std::uint64_t hash_target(std::uint64_t hash, const pb::Event &event) {
  const std::string &place = event.host_path().empty() ? event.path() : event.host_path();
  switch (event.kind()) {
  case BH_EXEC:
    return hash_arguments(hash_text(hash_text(hash, event.process().executable()), event.path()),
                          event);
  case BH_CONNECT:
    return (event.facts() & BH_F_UNIX) != 0
               ? hash_text(hash, place)
               : bh_mix(hash_text(hash, event.detail().empty() ? event.address() : event.detail()),
                        event.value());
  case BH_DNS:
    return hash_text(hash, lower_case(event.detail()));
  case BH_MOUNT:
    return hash_text(hash_text(hash_text(hash, event.path()), event.source()), event.detail());
  case BH_SETNS:
    return bh_mix(bh_mix(hash_text(hash, event.detail()), event.value()), event.target().pid());
  case BH_PTRACE:
  case BH_SIGNAL:
    return bh_mix(bh_mix(hash, event.target().pid()), event.target().start_ns());
  case BH_CAPABILITY:
    return bh_mix(hash, event.value());
  case BH_LINK:
    return hash_text(hash_text(hash, event.path()), event.source());
  case BH_KERNEL:
    return bh_mix(hash_text(hash, place), event.operation());
  case BH_EXIT:
    return hash_text(hash, event.process().name());
  case BH_WRITE:
  case BH_READ:
  case BH_CGROUP:
  case BH_GIVEN_MOUNT:
    return hash_text(hash, place);
  default: // two acts that differ in anything are not folded
    hash = hash_text(hash_text(hash_text(hash, place), event.detail()), event.address());
    return bh_mix(bh_mix(bh_mix(hash, event.operation()), event.value()), event.target().pid());
  }
}

} // namespace

Action Alerter::evaluate(SandboxState &sandbox, const Occurrence &occurrence, Output &output) {
  const policy::Compiled &compiled = context_.policy->compiled();
  const std::vector<Action> &actions = compiled.actions[sandbox.profile().index];
  View view(context_, occurrence, buffers_);
  Alert shipped{.action = Action::ignore};
  Action strongest = Action::ignore;
  const bool granted =
      occurrence.event() != nullptr && (occurrence.event()->facts() & BH_F_GRANTED) != 0;
  const bool only_alerts = occurrence.event() != nullptr &&
                           bh_only_alerts(occurrence.event()->facts(),
                                          compiled.by_index[sandbox.profile().index].flags) != 0;
  for (const std::uint32_t index : rules_for(view, candidates_)) {
    const policy::Rule &rule = compiled.rules[index];
    const bool is_off = !is_in_reach(compiled.plans[index], occurrence) ||
                        actions[index] == Action::ignore ||
                        (granted && actions[index] >= Action::block);
    const Truth truth = is_off ? Truth::no : matches(rule, view);
    if (truth == Truth::no) {
      continue;
    }
    const Alert alert = weigh_match(
        sandbox, view, {&rule, only_alerts ? Action::alert : actions[index], acts_in(occurrence)},
        truth, output);
    if (alert.count == 0) {
      continue;
    }
    strongest = std::max(strongest, alert.action);
    // A sandbox's start is no single act: each thing wrong with it gets its own alert.
    if (rule.shipped && occurrence.trigger != on_start) {
      // An agent rule says more, but takes no alert from a rule that the profile was written for.
      const bool says_more = shipped.rule != nullptr && alert.action == shipped.action &&
                             sandbox.profile().knows_agents && rule.id.starts_with("agent.") &&
                             shipped.rule->id.starts_with("escape.host_");
      shipped = alert.action > shipped.action || says_more ? alert : shipped;
      continue;
    }
    if (shipped.rule != nullptr) {
      raise(sandbox, occurrence, std::exchange(shipped, {.action = Action::ignore}), output);
    }
    raise(sandbox, occurrence, alert, output);
  }
  if (shipped.rule != nullptr) {
    raise(sandbox, occurrence, shipped, output);
  }
  return strongest;
}

// A first success, a stronger response and an act after a thaw are news, not repeats.
std::uint64_t Alerter::fold_key(const Occurrence &occurrence, const Alert &alert) const {
  const SandboxState &sandbox = *occurrence.sandbox;
  std::uint64_t key = hash_text(bh_mix(BH_HASH_SEED, sandbox.record.id()), alert.rule->id);
  key = bh_mix(bh_mix(key, sandbox.thaws), static_cast<std::uint64_t>(alert.action));
  const pb::Event *event = occurrence.event();
  if (event != nullptr && (event->enforced() & BH_DOOMED) != 0) {
    key = bh_mix(key, BH_DOOMED);
  }
  if (event != nullptr && alert.action > Action::block) {
    key = bh_mix(key, doubt_about(occurrence).empty() ? 1 : 2);
  }
  if (event == nullptr || alert.rule->threshold || event->kind() == BH_FORK) {
    return key;
  }
  key = bh_mix(key, event->enforced() & BH_BLOCKED);
  key = looks_at_arguments(*alert.rule) ? hash_arguments(key, *event) : key;
  if (context_.policy->compiled().plans[alert.rule->index].verdicts == BH_V_DNS_TUNNEL) {
    return hash_text(key, lower_case(domain_of(event->detail())));
  }
  return hash_target(bh_mix(key, (event->kind() * 2) + (event->error() != 0 ? 1 : 0)), *event);
}

void Alerter::raise(SandboxState &sandbox, Occurrence occurrence, Alert alert, Output &output) {
  occurrence.doubt = alert.doubt;
  if (occurrence.breach != nullptr && !occurrence.breach->only_alerts_because.empty()) {
    alert.action = Action::alert;
    alert.held_back = occurrence.breach->only_alerts_because;
  }
  // The rest come once for each episode already.
  if (occurrence.trigger > on_sample) {
    return emit(sandbox, occurrence, alert, output);
  }
  const std::uint64_t key = fold_key(occurrence, alert);
  const auto fold = folds_.find(key);
  if (fold == folds_.end()) {
    if (folds_.size() < max_folds && sandbox.open_folds < max_folds_per_sandbox) {
      folds_.emplace(key, Fold{sandbox.shared_from_this(), occurrence.time_ns, nullptr});
      ++sandbox.open_folds;
    }
    return emit(sandbox, occurrence, alert, output);
  }
  std::unique_ptr<Repeats> &repeats = fold->second.repeats;
  if (repeats) {
    repeats->alert.count += alert.count;
    folded_acts_ += alert.count;
    repeats->occurrence.time_ns = std::max(repeats->occurrence.time_ns, occurrence.time_ns);
    // A storm is one alert, though some of its forks were past the gate before it shut.
    if (occurrence.event() != nullptr && repeats->record.has_event()) {
      pb::Event &folded = *repeats->record.mutable_event();
      folded.set_enforced(folded.enforced() | (occurrence.event()->enforced() & BH_BLOCKED));
    }
  } else if (folds_with_repeats_ < max_folds_with_repeats) {
    alert.folded_since_ns = occurrence.time_ns;
    repeats = std::make_unique<Repeats>(Repeats{alert, occurrence, *occurrence.record});
    repeats->occurrence.record = &repeats->record;
    ++folds_with_repeats_;
    folded_acts_ += alert.count;
  } else {
    emit(sandbox, occurrence, alert, output);
  }
}

void Alerter::emit(SandboxState &sandbox, const Occurrence &occurrence, const Alert &alert,
                   Output &output) {
  const Finding &finding = output.findings.emplace_back(alert_finding(context_, occurrence, alert));
  if (output.wants_refusals) {
    output.refusals.push_back(refusal_of(context_, finding, occurrence, alert));
  }
  const pb::Event *event = occurrence.event();
  const std::uint32_t enforced = event != nullptr ? event->enforced() : 0;
  const bool repeat = alert.folded_since_ns || (event != nullptr && event->repeats() != 0);
  const bool settled =
      (enforced & BH_BLOCKED) != 0 || (sandbox.ended_ns && alert.action > Action::block);
  if (alert.action < Action::block || (repeat && settled)) {
    return;
  }
  const Order &order = output.orders.emplace_back(
      Order{std::string(finding.text(field::event_id)), sandbox.record.id(), alert.action, enforced,
            std::string(doubt_about(occurrence)), sandbox.profile().dry_run});
  sandbox.kill_ordered |= alert.action == Action::kill && order.doubt.empty() &&
                          !context_.sensor.dry_run() && !order.dry_run;
  if (ordered_.emplace(order.alert_id, alert.rule->id).second) {
    ordered_ids_.push_back(order.alert_id);
  }
  if (ordered_ids_.size() > max_awaited_responses) {
    ordered_.erase(ordered_ids_.front());
    ordered_ids_.pop_front();
  }
}

void Alerter::emit_repeats(std::vector<std::pair<std::uint64_t, Fold *>> &due, Output &output) {
  std::ranges::sort(due, {}, [](const auto &entry) {
    return std::pair{entry.second->repeats->occurrence.time_ns, entry.first};
  });
  for (const auto &[key, fold] : due) {
    emit(*fold->sandbox, fold->repeats->occurrence, fold->repeats->alert, output);
    folded_acts_ -= fold->repeats->alert.count;
    fold->repeats.reset();
    --folds_with_repeats_;
  }
}

void Alerter::tick(std::uint64_t time_ns, Output &output) {
  std::vector<std::pair<std::uint64_t, Fold *>> due;
  for (auto entry = folds_.begin(); entry != folds_.end();) {
    Fold &fold = entry->second;
    const auto &ended_ns = fold.sandbox->ended_ns;
    const bool is_due = elapsed_ns(fold.since_ns, time_ns) >= fold_ns ||
                        (ended_ns && elapsed_ns(*ended_ns, time_ns) >= fold_after_end_ns);
    if (is_due && !fold.repeats) {
      --fold.sandbox->open_folds;
      entry = folds_.erase(entry);
      continue;
    }
    if (is_due) {
      fold.since_ns = time_ns;
      due.emplace_back(entry->first, &fold);
    }
    ++entry;
  }
  emit_repeats(due, output);
}

void Alerter::flush(Output &output) {
  std::vector<std::pair<std::uint64_t, Fold *>> due;
  for (auto &[key, fold] : folds_) {
    if (fold.repeats) {
      due.emplace_back(key, &fold);
    }
  }
  emit_repeats(due, output);
}

const std::string *Alerter::rule_behind(const std::string &alert_id) const {
  const auto found = ordered_.find(alert_id);
  return found == ordered_.end() ? nullptr : &found->second;
}

} // namespace bulkhead::engine
