#include "engine/sandboxes.hpp"

#include <algorithm>
#include <limits>

#include "abi/judge.h"
#include "abi/wire.h"
#include "engine/checklist.hpp"
#include "engine/findings.hpp"
#include "engine/plain.hpp"
#include "schema/loss.hpp"
#include "schema/subject.hpp"

namespace bulkhead::engine {
namespace {

constexpr std::uint64_t max_wait_ns = 3'000'000'000;
constexpr std::uint64_t max_announce_delay_ns = 1'000'000'000;
constexpr std::uint64_t max_placement_delay_ns = 30'000'000'000;
constexpr std::uint64_t leftover_grace_ns = 2'000'000'000;

// Responses, residue and the kernel's last counts come after a sandbox's end.
constexpr std::uint64_t remember_ended_ns = 60'000'000'000;
constexpr std::size_t max_retired = 1024;
constexpr std::size_t max_sandboxes = 2 * BH_MAX_SANDBOXES;
constexpr std::size_t max_held_records = 4096;
constexpr std::size_t max_held_per_sandbox = 1024;

// Changes if any budget would now get another response.
std::uint64_t budget_responses(const policy::Policy &policy, const policy::Profile &profile) {
  std::uint64_t hash = BH_HASH_SEED;
  for (const std::uint32_t index : policy.compiled().rules_on[on_budget]) {
    hash =
        bh_mix(hash, static_cast<std::uint64_t>(policy.action_of(policy.rules()[index], profile)));
  }
  return hash;
}

std::string name_for(const SandboxState &sandbox) {
  constexpr std::size_t short_id_bytes = 12;
  const pb::Sandbox &record = sandbox.record;
  const bool by_launcher = record.kind() == BH_NAMESPACE_SANDBOX;
  for (const std::string_view name :
       {std::string_view(record.short_name()),
        record.kind() == BH_PROCESS_SANDBOX ? leaf_of(record.creator()) : "",
        std::string_view(record.metadata().name()),
        std::string_view(record.metadata().container_id()).substr(0, short_id_bytes),
        leaf_of(by_launcher ? record.launcher() : record.cgroup()), leaf_of(record.creator())}) {
    if (!name.empty()) {
      return std::string(name);
    }
  }
  return sandbox.public_id;
}

// Bare runc has no names worth an alert's delay, unless they choose its profile. What looks like it
// and was adopted may be containerd's, and is in no hurry.
bool should_wait(const SandboxState &sandbox, const policy::Policy &policy) {
  const pb::Sandbox &record = sandbox.record;
  const bool uses_home =
      (policy.kernel_profiles()[sandbox.profile().index].flags & BH_P_USES_HOME) != 0;
  return sandbox.choice.pending || (uses_home && !record.has_account()) ||
         (record.has_kernel_profile() && record.cgroup().empty() && !sandbox.ended_ns) ||
         (record.kind() == BH_CONTAINER && !record.has_metadata() &&
          (record.adopted() || !policy.compiled().sandbox_tests.empty() ||
           (record.runtime() != BH_RUNTIME_OCI && record.runtime() != BH_RUNTIME_NONE)));
}

bool is_running(const SandboxState &sandbox) {
  return sandbox.known && !sandbox.ended_ns && !sandbox.choice.dismissed && !sandbox.waiting;
}

// When time alone may next change anything about it.
std::uint64_t review_due_ns(const SandboxState &sandbox) {
  constexpr std::uint64_t never = std::numeric_limits<std::uint64_t>::max();
  const bool settled = is_running(sandbox) && sandbox.start_judged &&
                       sandbox.early_programs.empty() && !sandbox.commands.is_waiting() &&
                       (!sandbox.main_exit_ns || sandbox.leftover_reported);
  if (!settled) {
    return 0;
  }
  const std::uint64_t start_ns = sandbox.record.start_ns();
  return start_ns +
         std::min(sandbox.profile().budget.lifetime_ns.value_or(never), never - start_ns);
}

} // namespace

const SandboxState *Sandboxes::find(std::uint64_t sandbox_id) const {
  const auto found = by_id_.find(sandbox_id);
  return found == by_id_.end() ? nullptr : found->second;
}

Sandboxes::Table::iterator Sandboxes::forget(Table::iterator entry) {
  by_id_.erase(entry->first);
  return sandboxes_.erase(entry);
}

// What is known is never unlearned, since records are only roughly in order.
void Sandboxes::identify(SandboxState &sandbox, const pb::Sandbox &record) const {
  pb::Sandbox earlier = std::exchange(sandbox.record, record);
  // The search for names starts again when it turns out to be a container.
  const bool gave_up = earlier.has_metadata() && earlier.kind() == record.kind();
  if (earlier.metadata().found() ? !record.metadata().found() : gave_up && !record.has_metadata()) {
    sandbox.record.mutable_metadata()->Swap(earlier.mutable_metadata());
  }
  if (earlier.has_account() && !record.has_account()) {
    sandbox.record.mutable_account()->Swap(earlier.mutable_account());
  }
  if (earlier.has_totals() && !record.has_totals()) {
    sandbox.record.mutable_totals()->Swap(earlier.mutable_totals());
  }
  sandbox.record.set_started(record.started() || earlier.started() ||
                             record.change() == pb::Sandbox::WORKLOAD_STARTED);
  sandbox.public_id = context_.public_id(record.id());
  sandbox.name = name_for(sandbox);
}

SandboxState Sandboxes::preview(const pb::Record &record) const {
  SandboxState copy;
  pb::Sandbox stand_in;
  stand_in.set_id(sandbox_of(record));
  const SandboxState *known = find(stand_in.id());
  identify(copy, known != nullptr ? known->record : stand_in);
  if (record.has_sandbox()) {
    identify(copy, record.sandbox());
  }
  copy.known = record.has_sandbox() || (known != nullptr && known->known);
  if (context_.policy) {
    copy.choice = known != nullptr && !record.has_sandbox()
                      ? known->choice
                      : policy::choose_profile(context_.policy->compiled(), copy.record);
  }
  return copy;
}

SandboxState &Sandboxes::find_or_invent(std::uint64_t sandbox_id, Output &output) {
  if (const auto found = by_id_.find(sandbox_id); found != by_id_.end()) {
    return *found->second;
  }
  while (retired_.size() >= max_retired) {
    forget_oldest(output);
  }
  // Only lost ends can fill the table: the kernel half holds fewer.
  if (sandboxes_.size() >= max_sandboxes) {
    report(
        record_of(make_loss(1, "sandbox identities", "too many sandboxes never reported their end",
                            sandboxes_.begin()->first),
                  now_ns_),
        {}, output);
    stop_waiting(*sandboxes_.begin()->second, output);
    forget(sandboxes_.begin());
  }
  SandboxState &sandbox =
      *sandboxes_.emplace(sandbox_id, std::make_shared<SandboxState>()).first->second;
  by_id_[sandbox_id] = &sandbox;
  sandbox.record.set_id(sandbox_id);
  sandbox.name = sandbox.public_id = context_.public_id(sandbox_id);
  sandbox.seen_ns = now_ns_;
  sandbox.choice.profile = context_.policy->profiles().back();
  return sandbox;
}

void Sandboxes::report(const pb::Record &record, std::string_view rule_id, Output &output) {
  const SandboxState sandbox = preview(record);
  output.findings.push_back(
      record_finding(context_, record, sandbox_of(record) != 0 ? &sandbox : nullptr, rule_id));
}

void Sandboxes::admit(const pb::Record &record, Output &output) {
  if (record.has_event() && matches_no_rule(record.event())) {
    if (output.sought != nullptr) {
      add_plain(context_,
                occurrence_of(context_, find_or_invent(sandbox_of(record), output), record),
                output);
    }
    return;
  }
  SandboxState &sandbox = find_or_invent(sandbox_of(record), output);
  if (record.has_usage()) {
    next_review_ns_ = std::min(next_review_ns_, review_due_ns(sandbox));
  }
  if (sandbox.waiting && held_records_ < max_held_records &&
      sandbox.held.size() < max_held_per_sandbox) {
    sandbox.held.push_back(record);
    ++held_records_;
    return;
  }
  stop_waiting(sandbox, output);
  announce(sandbox, output);
  judge_.judge(sandbox, record, now_ns_, output);
}

void Sandboxes::on_sandbox(const pb::Record &record, bool restated, Output &output) {
  SandboxState &sandbox = find_or_invent(record.sandbox().id(), output);
  const bool first = !std::exchange(sandbox.known, true);

  const bool had_started = sandbox.record.started();
  const bool is_another_kind = sandbox.record.kind() != record.sandbox().kind();
  const bool is_update = record.sandbox().change() == pb::Sandbox::UPDATED;
  identify(sandbox, record.sandbox());
  if (!had_started && sandbox.record.started()) {
    sandbox.started_ns = record.time_ns();
  }
  if (record.sandbox().change() == pb::Sandbox::ENDED && !sandbox.ended_ns) {
    sandbox.ended_ns = record.time_ns();
    retired_.push_back(sandbox.record.id());
  }
  const std::string earlier_profile = sandbox.profile().name;
  // The kernel half chooses again when a sandbox turns out to be a container, knowing no names.
  if (first || (is_another_kind && is_update)) {
    sandbox.choice = policy::choose_profile(context_.policy->compiled(), sandbox.record);
    sandbox.waiting |= should_wait(sandbox, *context_.policy);
    sandbox.waiting_since_ns = 0;
    sandbox.choice.profile = nullptr;
  }
  const std::size_t assignments = output.assignments.size();
  choose(sandbox, output);
  // So it must be told even of a choice that has not changed.
  const policy::Choice &choice = sandbox.choice;
  if ((is_update || is_another_kind) && !(choice.pending && sandbox.waiting) &&
      output.assignments.size() == assignments) {
    output.assignments.push_back({sandbox.record.id(), choice.profile, choice.dismissed,
                                  choice.pending || choice.uncertain});
  }
  if (restated && !sandbox.waiting) {
    sandbox.announced = sandbox.announced || first;
    sandbox.start_judged = sandbox.record.started();
    sandbox.requirements_judged = sandbox.record.has_inspection() ||
                                  (sandbox.start_judged && !is_inspected(sandbox.profile()));
    sandbox.end_announced = sandbox.ended_ns.has_value();
    return;
  }
  if (!should_wait(sandbox, *context_.policy)) {
    stop_waiting(sandbox, output);
  }
  if (sandbox.announced && earlier_profile != sandbox.profile().name) {
    count_instances(sandbox.profile(), output);
  }
  judge_.review_early_programs(sandbox, now_ns_, output);
  advance(sandbox, output);
}

void Sandboxes::choose(SandboxState &sandbox, Output &output) {
  const policy::Compiled &compiled = context_.policy->compiled();
  const policy::Choice old =
      std::exchange(sandbox.choice, sandbox.known ? policy::choose_profile(compiled, sandbox.record)
                                                  : policy::Choice{compiled.profiles.back()});
  policy::Choice &choice = sandbox.choice;
  // The kernel half stops labelling a dismissed sandbox, so there is no way back.
  choice.dismissed = (choice.dismissed || (old.dismissed && old.profile)) && !choice.pending;
  if (old.profile && old.profile->name != choice.profile->name) {
    sandbox.budgets.forget_episodes();
  }
  if (!old.profile || old.profile->deny_exec != choice.profile->deny_exec) {
    sandbox.profiled_ns = now_ns_;
    sandbox.early_programs.clear();
  }
  const bool changed = old.profile != choice.profile || old.pending != choice.pending ||
                       old.uncertain != choice.uncertain || old.dismissed != choice.dismissed;
  if (changed && sandbox.known && !(choice.pending && sandbox.waiting)) {
    output.assignments.push_back({sandbox.record.id(), choice.profile, choice.dismissed,
                                  choice.pending || choice.uncertain});
  }
}

void Sandboxes::choose_again(const policy::Policy &old, Output &output) {
  for (const auto &[id, sandbox] : sandboxes_) {
    for (pb::Record &held : sandbox->held) {
      if (held.has_event()) {
        held.mutable_event()->set_earlier_policy(true);
      }
    }
    const std::uint64_t responses = budget_responses(old, sandbox->profile());
    choose(*sandbox, output);
    if (responses != budget_responses(*context_.policy, sandbox->profile())) {
      sandbox->budgets.forget_episodes();
    }
    std::erase_if(sandbox->windows, [this](const auto &window) {
      return context_.policy->find_rule(window.first.substr(0, window.first.find(' '))) == nullptr;
    });
  }
}

void Sandboxes::stop_all_waits(Output &output) {
  for (const auto &[id, sandbox] : sandboxes_) {
    stop_waiting(*sandbox, output);
    announce(*sandbox, output);
    advance(*sandbox, output);
  }
}

void Sandboxes::stop_waiting(SandboxState &sandbox, Output &output) {
  if (!std::exchange(sandbox.waiting, false)) {
    return;
  }
  if (sandbox.choice.pending) {
    output.assignments.push_back({sandbox.record.id(), sandbox.choice.profile, false, true});
  }
  const std::vector<pb::Record> held = std::exchange(sandbox.held, {});
  held_records_ -= held.size();
  // It is judged as it was while alive; its end is reported after what it did.
  const auto ended_ns = std::exchange(sandbox.ended_ns, std::nullopt);
  advance(sandbox, output);
  for (const pb::Record &record : held) {
    announce(sandbox, output);
    judge_.judge(sandbox, record, now_ns_, output);
  }
  sandbox.ended_ns = ended_ns;
  advance(sandbox, output);
}

void Sandboxes::announce(SandboxState &sandbox, Output &output) {
  if (sandbox.announced || !sandbox.known || sandbox.choice.dismissed) {
    return;
  }
  sandbox.announced = true;
  output.findings.push_back(sandbox_finding(context_, sandbox, "sandbox.started", sandbox.seen_ns));
  if (sandbox.record.reused()) {
    alerter_.evaluate(sandbox,
                      {.trigger = on_leftover,
                       .time_ns = sandbox.seen_ns,
                       .sandbox = &sandbox,
                       .leftover = "reuse"},
                      output);
  }
  count_instances(sandbox.profile(), output);
}

// Reports whatever has become true of the sandbox and is still unreported.
void Sandboxes::advance(SandboxState &sandbox, Output &output) {
  const pb::Sandbox &record = sandbox.record;
  // Bare runc writes down a container's name only after making it. And until its workload starts,
  // any sandbox but bubblewrap's may turn out to be a container: crun gives it a cgroup last.
  const bool unsettled =
      (record.kind() == BH_CONTAINER ? !record.metadata().found()
                                     : record.runtime() != BH_RUNTIME_BUBBLEWRAP) ||
      !sandbox.profile().session.empty();
  const std::uint64_t patience_ns =
      record.runtime() == BH_RUNTIME_OCI && record.kind() == BH_NAMESPACE_SANDBOX
          ? max_placement_delay_ns
          : max_announce_delay_ns;
  const bool name_may_follow = unsettled && !record.started() && !sandbox.ended_ns &&
                               elapsed_ns(sandbox.seen_ns, now_ns_) < patience_ns;
  if (sandbox.waiting || sandbox.choice.dismissed || !sandbox.known || name_may_follow) {
    return;
  }
  announce(sandbox, output);
  if (record.started() && !std::exchange(sandbox.start_judged, true)) {
    alerter_.evaluate(sandbox,
                      {.trigger = on_start,
                       .time_ns = sandbox.started_ns,
                       .sandbox = &sandbox,
                       .verdict = policy::judge_start(sandbox.profile(), record)},
                      output);
  }
  if (record.started() &&
      (record.has_inspection() || !is_inspected(sandbox.profile()) || sandbox.ended_ns) &&
      !std::exchange(sandbox.requirements_judged, true)) {
    judge_requirements(sandbox, output);
  }
  if (sandbox.ended_ns && !std::exchange(sandbox.end_announced, true)) {
    std::vector<Breach> breaches;
    sandbox.budgets.end(sandbox.profile().budget, record.totals(), *sandbox.ended_ns, breaches);
    judge_.raise_breaches(sandbox, breaches, nullptr, *sandbox.ended_ns, output);
    output.findings.push_back(
        sandbox_finding(context_, sandbox, "sandbox.ended", *sandbox.ended_ns));
  }
}

void Sandboxes::judge_requirements(SandboxState &sandbox, Output &output) {
  const std::uint64_t required = sandbox.profile().required;
  std::vector<const SandboxState *> others;
  for (auto other = sandboxes_.begin();
       other != sandboxes_.end() && !sandbox.record.inspection().gpus().empty(); ++other) {
    // Of two that start together, the later one is at fault.
    const SandboxState &one = *other->second;
    if (is_running(one) && !one.kill_ordered && !one.main_exit_ns &&
        one.started_ns <= sandbox.started_ns) {
      others.push_back(&one);
    }
  }
  std::uint64_t unmet = 0;
  for (std::size_t word = 0; word < requirement_names.size(); ++word) {
    unmet |= bh_if(has_bit(required, word) &&
                       check(static_cast<Requirement>(word), context_, sandbox, others).result ==
                           Check::fail,
                   bits(word));
  }
  if (unmet != 0) {
    alerter_.evaluate(sandbox,
                      {.trigger = on_start,
                       .time_ns = sandbox.started_ns,
                       .sandbox = &sandbox,
                       .verdict = BH_V_REQUIREMENT,
                       .unmet = unmet},
                      output);
  }
}

void Sandboxes::count_instances(const policy::Profile &profile, Output &output) {
  if (!profile.budget.instances) {
    return;
  }
  std::vector<SandboxState *> members;
  for (const auto &[id, sandbox] : sandboxes_) {
    // One that is on its way out does not count, even if its end has not been reported yet.
    const bool ending = sandbox->record.change() == pb::Sandbox::ENDED || sandbox->kill_ordered ||
                        (sandbox->main_exit_ns && !sandbox->leftover_reported);
    if (sandbox->choice.profile.get() == &profile && sandbox->announced && is_running(*sandbox) &&
        !ending) {
      members.push_back(sandbox.get());
    }
  }
  std::ranges::sort(members, {}, [](const SandboxState *each) {
    return std::pair{each->record.start_ns(), each->record.id()};
  });
  for (std::size_t i = *profile.budget.instances; i < members.size(); ++i) {
    if (!std::exchange(members[i]->over_instances, true)) {
      const Breach breach{"instances", static_cast<double>(members.size()),
                          static_cast<double>(*profile.budget.instances), "sandboxes"};
      judge_.raise_breaches(*members[i], {breach}, nullptr, now_ns_, output);
    }
  }
}

void Sandboxes::forget_oldest(Output &output) {
  if (const auto found = sandboxes_.find(retired_.front()); found != sandboxes_.end()) {
    stop_waiting(*found->second, output);
    forget(found);
  }
  retired_.pop_front();
}

void Sandboxes::review_sandboxes(Output &output) {
  next_review_ns_ = std::numeric_limits<std::uint64_t>::max();
  for (auto entry = sandboxes_.begin(); entry != sandboxes_.end();) {
    SandboxState &sandbox = *entry->second;
    const std::uint64_t age_ns = elapsed_ns(sandbox.seen_ns, now_ns_);
    if (!sandbox.known && age_ns >= remember_ended_ns) {
      entry = forget(entry);
      continue;
    }
    ++entry;
    next_review_ns_ = std::min(next_review_ns_, review_due_ns(sandbox));
    sandbox.waiting_since_ns = sandbox.waiting_since_ns != 0 ? sandbox.waiting_since_ns : now_ns_;
    if (elapsed_ns(sandbox.waiting_since_ns, now_ns_) >= max_wait_ns) {
      stop_waiting(sandbox, output);
    }
    if (!sandbox.early_programs.empty()) {
      judge_.review_early_programs(sandbox, now_ns_, output);
    }
    judge_.review_commands(sandbox, now_ns_, output);
    advance(sandbox, output);
    if (!is_running(sandbox) || !sandbox.announced) {
      continue;
    }
    std::vector<Breach> breaches;
    sandbox.budgets.tick(sandbox.profile().budget, sandbox.record, now_ns_, breaches);
    judge_.raise_breaches(sandbox, breaches, nullptr, now_ns_, output);
    if (sandbox.main_exit_ns && !sandbox.kill_ordered &&
        elapsed_ns(*sandbox.main_exit_ns, now_ns_) >= leftover_grace_ns &&
        !std::exchange(sandbox.leftover_reported, true)) {
      alerter_.evaluate(
          sandbox,
          {.trigger = on_leftover, .time_ns = now_ns_, .sandbox = &sandbox, .leftover = "process"},
          output);
    }
  }
}

void Sandboxes::on_tick(Output &output) {
  if (now_ns_ >= next_review_ns_) {
    review_sandboxes(output);
  }
  alerter_.tick(now_ns_, output);
  // An end may be learned late, as after a restart, and the sandbox's names come later still.
  for (std::size_t at = retired_.size(); at-- != 0;) {
    if (const auto found = sandboxes_.find(retired_[at]); found != sandboxes_.end()) {
      if (found->second->retired_ns != 0) {
        break;
      }
      found->second->retired_ns = now_ns_;
    }
  }
  while (!retired_.empty()) {
    const SandboxState *oldest = find(retired_.front());
    if (oldest != nullptr && elapsed_ns(oldest->retired_ns, now_ns_) < remember_ended_ns) {
      break;
    }
    forget_oldest(output);
  }
}

} // namespace bulkhead::engine
