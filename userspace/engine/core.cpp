#include "engine/core.hpp"

namespace bulkhead::engine {

Result<> Engine::Core::process(const pb::Record &record, Output &output) {
  sandboxes.set_time(record.time_ns(), !(record.has_tick() || record.has_usage()) || next_policy);
  if (next_policy) {
    switch_policy(output);
  }
  if (record.has_policy()) {
    return load_policy(record.policy(), output);
  }
  if (record.has_checkpoint()) {
    return restate(record.checkpoint(), output);
  }
  if (record.has_clock()) {
    context.clock_offset_ns =
        static_cast<std::uint64_t>(record.clock().unix_ns()) - record.time_ns();
    return {};
  }
  // A damaged trace may have lost its policy.
  if (!context.policy) {
    if (auto read = load_policy(policy::shipped_files(), output); !read) {
      return read;
    }
  }
  switch (record.body_case()) {
  case pb::Record::kEvent:
  case pb::Record::kUsage:
  case pb::Record::kResidue:
    sandboxes.admit(record, output);
    break;
  case pb::Record::kSandbox:
    sandboxes.on_sandbox(record, false, output);
    break;
  case pb::Record::kTick:
    sandboxes.on_tick(output);
    break;
  case pb::Record::kResponse:
    on_response(record, output);
    break;
  case pb::Record::kSensor:
    on_sensor(record.sensor(), output);
    [[fallthrough]];
  case pb::Record::kGrant:
  case pb::Record::kLoss:
  case pb::Record::kSnapshot:
    sandboxes.report(record, {}, output);
    break;
  default:
    break;
  }
  return {};
}

Result<> Engine::Core::load_policy(const pb::Policy &source, Output &output) {
  const std::uint64_t hash =
      policy_is_fixed ? 0 : hash_text(BH_HASH_SEED, source.SerializeAsString());
  if (policy_is_fixed) {
    alerter.flush(output);
    return {};
  }
  if (context.policy && hash == policy_source_hash_) {
    // A live run has just switched, even to an equal policy. Its replay must do the same.
    next_policy = context.policy;
    switch_policy(output);
    return {};
  }
  if (!loaded->contains(hash)) {
    auto stored = policy::load_stored(source);
    if (!stored) {
      return fail("the stored policy does not load: " + stored.error().message,
                  stored.error().status);
    }
    constexpr std::size_t most_kept = 16;
    if (loaded->size() >= most_kept) {
      std::erase_if(*loaded, [](const auto &entry) { return entry.second.use_count() == 1; });
    }
    loaded->emplace(hash, *std::move(stored));
  }
  policy_source_hash_ = hash;
  next_policy = loaded->at(hash);
  switch_policy(output);
  return {};
}

void Engine::Core::switch_policy(Output &output) {
  alerter.flush(output);
  const auto old = std::exchange(context.policy, std::exchange(next_policy, nullptr));
  judge.set_earlier_policy(old);
  if (old) {
    sandboxes.choose_again(*old, output);
  }
}

Result<> Engine::Core::restate(const pb::Checkpoint &checkpoint, Output &output) {
  for (const pb::Record &record : checkpoint.records()) {
    const bool new_policy =
        record.has_policy() && !policy_is_fixed &&
        hash_text(BH_HASH_SEED, record.policy().SerializeAsString()) != policy_source_hash_;
    if (new_policy || (record.has_sandbox() && !context.policy)) {
      if (auto read = load_policy(new_policy ? record.policy() : policy::shipped_files(), output);
          !read) {
        return read;
      }
    }
    if (record.has_clock()) {
      context.clock_offset_ns =
          static_cast<std::uint64_t>(record.clock().unix_ns()) - record.time_ns();
    } else if (record.has_sensor() && record.sensor().state() != pb::Sensor::STOPPED) {
      on_sensor(record.sensor(), output);
    } else if (record.has_sandbox()) {
      sandboxes.on_sandbox(record, true, output);
    }
  }
  return {};
}

void Engine::Core::on_sensor(const pb::Sensor &sensor, Output &output) {
  const bool new_run = !sensor.run_id().empty() && sensor.run_id() != context.sensor.run_id();
  const bool replaces_run = new_run && !context.sensor.run_id().empty();
  if (replaces_run || sensor.state() == pb::Sensor::STOPPED) {
    sandboxes.stop_all_waits(output);
    alerter.flush(output);
  }
  if (replaces_run) {
    judge.set_earlier_policy(nullptr);
    sandboxes.clear();
  }
  if (new_run || sensor.state() == pb::Sensor::STARTED) {
    context.sensor = sensor;
    for (const auto &[id, sandbox] : sandboxes.all()) {
      sandbox->public_id = context.public_id(id);
    }
  }
}

void Engine::Core::on_response(const pb::Record &record, Output &output) {
  const pb::Response &response = record.response();
  const std::string *rule_id = alerter.rule_behind(response.alert_id());
  if (rule_id == nullptr && !response.alert_id().empty()) {
    return; // under this policy, nothing asked for it
  }
  if (const auto found = sandboxes.all().find(response.sandbox_id());
      found != sandboxes.all().end()) {
    SandboxState &sandbox = *found->second;
    sandbox.thaws += response.action() == "thaw" ? 1 : 0;
    sandbox.kill_ordered =
        response.action() == "kill" ? response.result() == "done" : sandbox.kill_ordered;
  }
  sandboxes.report(record, rule_id != nullptr ? *rule_id : std::string_view{}, output);
}

} // namespace bulkhead::engine
