#include "trace/live_state.hpp"

#include "abi/wire.h"
#include "trace/format.hpp"
#include "trace/records.hpp"

namespace bulkhead::trace {
namespace {

// Twice the kernel's table, so it is reached only if the ends of sandboxes were lost.
constexpr std::size_t max_restated_sandboxes = 2 * BH_MAX_SANDBOXES;
// Past this a process is not restated; its later events still name it and its parent.
constexpr std::size_t max_process_bytes_per_sandbox = 64 << 10;

} // namespace

LiveState::Sandbox *LiveState::find(std::uint64_t sandbox_id) {
  const auto found = sandboxes_.find(sandbox_id);
  return found == sandboxes_.end() ? nullptr : &found->second;
}

void LiveState::observe_process(const pb::Event &event, std::string_view serialised) {
  const bool starts = event.kind() == BH_EXEC && event.error() == 0 && event.repeats() == 0;
  Sandbox *sandbox = starts || event.kind() == BH_EXIT ? find(event.sandbox_id()) : nullptr;
  if (sandbox == nullptr) {
    return;
  }
  if (const auto earlier = sandbox->processes.extract(event.process().pid())) {
    sandbox->process_bytes -= earlier.mapped().size();
  }
  if (starts && sandbox->process_bytes + serialised.size() <= max_process_bytes_per_sandbox) {
    sandbox->processes.emplace(event.process().pid(), serialised);
    sandbox->process_bytes += serialised.size();
  }
}

void LiveState::observe(const pb::Record &record, std::string_view serialised) {
  switch (record.body_case()) {
  case pb::Record::kEvent:
    observe_process(record.event(), serialised);
    break;
  case pb::Record::kSandbox:
    // Names found after the end come as an update, which must not bring the sandbox back.
    if (record.sandbox().change() == pb::Sandbox::ENDED) {
      sandboxes_.erase(record.sandbox().id());
    } else if (record.sandbox().change() != pb::Sandbox::UPDATED ||
               sandboxes_.contains(record.sandbox().id())) {
      sandboxes_[record.sandbox().id()].record = serialised;
    }
    if (sandboxes_.size() > max_restated_sandboxes) {
      sandboxes_.erase(sandboxes_.begin());
    }
    break;
  case pb::Record::kClock:
    clock_ = serialised;
    break;
  case pb::Record::kPolicy:
    policy_ = serialised;
    break;
  case pb::Record::kSensor:
    if (record.sensor().state() == pb::Sensor::STARTED) {
      sensor_ = serialised;
    }
    break;
  case pb::Record::kCheckpoint:
    for (const pb::Record &restated : record.checkpoint().records()) {
      if (restated.has_sandbox()) {
        sandboxes_.try_emplace(restated.sandbox().id());
      }
      observe(restated, restated.SerializeAsString());
    }
    break;
  default:
    break;
  }
}

std::vector<std::string> LiveState::checkpoint(std::uint64_t time_ns,
                                               const std::string &reason) const {
  std::vector<std::string> payloads;
  CheckpointBuilder builder(time_ns, reason);
  const auto add = [&](const std::string &record) {
    if (builder.size_bytes() >= usual_block_bytes) {
      builder.move_into(payloads.emplace_back());
    }
    builder.add(record);
  };
  add(clock_);
  add(policy_);
  add(sensor_);
  for (const auto &[id, sandbox] : sandboxes_) {
    add(sandbox.record);
    for (const auto &[pid, exec] : sandbox.processes) {
      add(exec);
    }
  }
  if (builder.size_bytes() != 0) {
    builder.move_into(payloads.emplace_back());
  }
  return payloads;
}

} // namespace bulkhead::trace
