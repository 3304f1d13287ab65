#include "daemon/pipeline.hpp"

#include <cstdlib>

#include "base/clock.hpp"
#include "names/shape.hpp"
#include "policy/compile/verdict.hpp"
#include "schema/loss.hpp"
#include "schema/subject.hpp"

namespace bulkhead::daemon {
namespace {

// Long enough for folds to close and for incident traces to end.
constexpr std::uint64_t linger_ns = 15'000 * millisecond_ns;
constexpr std::int64_t clock_step_ns = 10'000'000;
constexpr std::uint64_t judging_patience_ns = 5 * second_ns;
constexpr std::uint64_t output_patience_ns = second_ns;

// The kernel half takes the variables of every profile, since it may not know which will apply.
void keep_own_session(const policy::Policy &policy, pb::Sandbox &sandbox) {
  std::vector<std::string> names =
      policy::choose_profile(policy.compiled(), sandbox).profile->session;
  for (const pb::Label &variable : std::exchange(*sandbox.mutable_session(), {})) {
    if (std::erase(names, variable.key()) != 0 && !variable.value().empty()) {
      std::vector<std::string> words = {"", variable.value()};
      secrets::redact_arguments(words);
      pb::Label &kept = *sandbox.add_session() = variable;
      kept.set_value(words.back());
    }
  }
}

} // namespace

Pipeline::Pipeline(Parts parts)
    : parts_(std::move(parts)),
      before_engine_(parts_.digests, judging_patience_ns,
                     [this](pb::Record &record, auto &) { take_in(record); }),
      before_outlets_(parts_.digests, output_patience_ns,
                      [this](pb::Record &record, std::vector<Finding> &findings) {
                        write_out(record, findings);
                      }) {
  output_.wants_refusals = true;
  output_.plain_kinds = parts_.outlets.event_kinds();
}

void Pipeline::write_out(const pb::Record &record, std::vector<Finding> &findings) {
  parts_.outlets.write(record);
  for (Finding &finding : findings) {
    parts_.outlets.write(finding);
  }
}

void Pipeline::release_held(bool all) {
  parts_.digests.collect();
  const std::uint64_t now_ns = all ? UINT64_MAX : read_clock_ns();
  before_engine_.release(now_ns);
  before_outlets_.release(now_ns);
}

void Pipeline::process(const pb::Record &record) {
  if (record.sandbox().session().empty()) {
    return judge(record);
  }
  pb::Record narrowed = record;
  keep_own_session(*engine_.policy(), *narrowed.mutable_sandbox());
  judge(narrowed);
}

void Pipeline::judge(const pb::Record &record) {
  output_.clear();
  // It fails only on a stored policy, and a live engine is given its policy.
  static_cast<void>(engine_.process(record, output_));
  if (record.has_sandbox()) {
    parts_.sensor.set_keys(record.sandbox().id(), engine_.kernel_keys(record.sandbox().id()));
  }
  for (const engine::Assignment &assignment : output_.assignments) {
    parts_.sensor.set_keys(assignment.sandbox_id, engine_.kernel_keys(assignment.sandbox_id));
    parts_.sensor.assign(assignment.sandbox_id, assignment.profile ? assignment.profile->index : 0,
                         assignment.dismissed, assignment.uncertain);
    parts_.observer.assign(assignment.sandbox_id,
                           assignment.dismissed ? nullptr : assignment.profile);
    observer_is_due_ = true;
  }
  for (const auto &[exception, count] : output_.excepted) {
    parts_.outlets.count_uses(exception, count);
  }
  for (const Order &order : output_.orders) {
    // A refusal comes back as a response.
    static_cast<void>(parts_.responder.execute(order, read_clock_ns()));
  }
  for (const Finding &finding : output_.findings) {
    if (finding.kind != FindingKind::event) {
      parts_.server.on_finding(finding);
    }
    if (finding.kind == FindingKind::response) {
      parts_.refusals.on_response(finding);
    }
  }
  if (!before_outlets_.hold(0, record, output_.findings, read_clock_ns())) {
    write_out(record, output_.findings);
  }
  for (Refusal &refusal : output_.refusals) {
    parts_.server.on_refusal(refusal);
    parts_.refusals.add(std::move(refusal));
  }
  for (pb::Loss &loss : std::exchange(output_.unexplained, {})) {
    process_loss(std::move(loss));
  }
}

void Pipeline::from_kernel(pb::Record &record) {
  if (record.time_ns() > clock_read_ns_) { // the wall clock may have been set since
    process_clock(true);
  }
  active_until_ns_ = std::max(active_until_ns_, record.time_ns() + linger_ns);
  const std::uint64_t id = sandbox_of(record);
  if (record.has_event()) {
    parts_.digests.observe(*record.mutable_event(), parts_.observer.find(id));
    parts_.reloader.observe(record.event(),
                            static_cast<std::int64_t>(record.time_ns()) + clock_offset_ns_);
    if ((record.event().enforced() & BH_DOOMED) != 0) {
      parts_.responder.finish_kill(id, read_clock_ns());
    }
  }
  std::vector<Finding> none;
  if (!waits_for_hashes_ ||
      (!record.has_event() && record.sandbox().change() != pb::Sandbox::ENDED) ||
      !before_engine_.hold(id, record, none, read_clock_ns())) {
    take_in(record);
  }
}

void Pipeline::take_in(pb::Record &record) {
  if (record.has_sandbox()) {
    pb::Sandbox &sandbox = *record.mutable_sandbox();
    live_sandboxes_ += sandbox.change() == pb::Sandbox::CREATED
                           ? 1
                           : (sandbox.change() == pb::Sandbox::ENDED ? -1 : 0);
    if (sandbox.change() == pb::Sandbox::ENDED) {
      parts_.digests.forget(sandbox.id());
    }
    sandbox.set_of_sensor(
        sandbox.kind() == BH_CONTAINER &&
        std::ranges::any_of(parts_.own_cgroups, [&sandbox](const std::string &own) {
          return names::goes_with(sandbox.cgroup(), own);
        }));
    parts_.observer.enrich(sandbox);
    pass_on_accounts();
    parts_.responder.observe(sandbox);
    observer_is_due_ = true;
  } else if (record.has_event()) {
    redactor_.redact(*record.mutable_event()->mutable_process());
    parts_.observer.observe(*record.mutable_event());
  }
  process(record);
}

void Pipeline::process_clock(bool only_if_moved) {
  pb::Record record;
  record.set_time_ns(clock_read_ns_ = read_clock_ns());
  const auto unix_ns = static_cast<std::int64_t>(read_clock_ns(CLOCK_REALTIME));
  const std::int64_t offset_ns = unix_ns - static_cast<std::int64_t>(record.time_ns());
  if (!only_if_moved || std::abs(offset_ns - clock_offset_ns_) > clock_step_ns) {
    clock_offset_ns_ = offset_ns;
    parts_.sensor.knowledge().set_wall_clock(offset_ns);
    record.mutable_clock()->set_unix_ns(unix_ns);
    process(record);
  }
}

void Pipeline::process_policy(const LoadedPolicy &policy) {
  pb::Record record;
  record.set_time_ns(read_clock_ns());
  *record.mutable_policy() = policy.source;
  engine_.set_policy(policy.compiled);
  waits_for_hashes_ = policy.compiled->compiled().uses_hashes;
  parts_.observer.set_inspecting(
      std::ranges::any_of(policy.compiled->profiles(),
                          [](const auto &profile) { return policy::is_inspected(*profile); }));
  parts_.outlets.set_policy(*policy.compiled);
  process(record);
}

void Pipeline::process_tick() {
  observer_is_due_ = true;
  // The engine's time stops where its knowledge does, or a stall would look like a sandbox's doing.
  pb::Record record;
  record.set_time_ns(
      std::min(parts_.sensor.caught_up_ns(), before_engine_.earliest_ns().value_or(UINT64_MAX)));
  record.mutable_tick();
  process(record);
}

void Pipeline::pass_on_accounts() {
  for (const auto &[uid, account] : parts_.observer.take_accounts()) {
    parts_.sensor.knowledge().set_home(uid, account.home());
    observer_is_due_ = true;
  }
}

void Pipeline::process_loss(pb::Loss loss) {
  process(record_of(std::move(loss), read_clock_ns()));
}

void Pipeline::process_losses(bool last) {
  for (pb::Loss &loss : parts_.outlets.take_losses(last)) {
    process_loss(std::move(loss));
  }
}

void Pipeline::catch_up() {
  const std::uint64_t now_ns = read_clock_ns();
  while (!drain() && parts_.sensor.caught_up_ns() < now_ns) {
  }
  collect(now_ns);
  before_engine_.flush();
}

void Pipeline::follow_up(bool observer_is_due) {
  observer_is_due_ |= observer_is_due;
  const auto respond = [this] {
    for (pb::Response &response : parts_.responder.advance(read_clock_ns())) {
      const std::uint64_t frozen =
          response.action() == "freeze" && response.result() == "done" ? response.sandbox_id() : 0;
      pb::Record record;
      record.set_time_ns(read_clock_ns());
      *record.mutable_response() = std::move(response);
      if (frozen != 0) {
        // Whoever hears of the freeze may thaw at once, so the snapshot goes first.
        parts_.observer.snapshot(frozen, std::move(record));
        observer_is_due_ = true;
      } else {
        process(record);
      }
    }
  };
  if (parts_.responder.busy()) {
    respond();
  }
  if (observer_is_due_) {
    pass_on_accounts();
  }
  while (std::exchange(observer_is_due_, false)) {
    observed_.clear();
    parts_.observer.poll(read_clock_ns(), observed_);
    for (const pb::Record &record : observed_) {
      process(record);
    }
  }
}

Result<> Pipeline::obey(std::uint64_t id, Action action) {
  const std::uint64_t now_ns = read_clock_ns();
  Result<> begun = parts_.responder.execute(
      {.alert_id = "", .sandbox_id = id, .action = action, .enforced = 0, .doubt = ""}, now_ns);
  follow_up();
  return begun;
}

} // namespace bulkhead::daemon
