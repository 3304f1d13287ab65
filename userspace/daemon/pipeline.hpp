// The path of one record: from the kernel or the host through the engine, and from the engine's
// conclusions to the responder and the outlets.
#pragma once

#include <cstdint>
#include <vector>

#include "control/refusals.hpp"
#include "control/server.hpp"
#include "daemon/hash_wait.hpp"
#include "daemon/outlets.hpp"
#include "daemon/reloader.hpp"
#include "engine/engine.hpp"
#include "host/observer/observer.hpp"
#include "kernel/sensor.hpp"
#include "response/responder.hpp"
#include "secrets/redact.hpp"

namespace bulkhead::daemon {

class Pipeline {
public:
  struct Parts {
    kernel::Sensor &sensor;
    host::Observer &observer;
    host::Digests &digests;
    response::Responder &responder;
    Outlets &outlets;
    control::Server &server;
    control::Refusals &refusals;
    Reloader &reloader;
    std::vector<std::string> own_cgroups;
  };

  explicit Pipeline(Parts parts);
  Pipeline(const Pipeline &) = delete;
  Pipeline &operator=(const Pipeline &) = delete;

  // Handles a bounded number of the kernel's messages. False if more are waiting.
  bool drain() { return ring_is_empty_ = parts_.sensor.drain(sink_); }
  // Handles what the kernel has counted, and what a scan finds.
  void collect(std::uint64_t now_ns) { parts_.sensor.collect(now_ns, sink_); }
  void flush() { parts_.sensor.flush(sink_); }
  void relieve_predecessor() { parts_.sensor.relieve_predecessor(sink_); }
  // Handles all that the kernel has sent or counted until now, however much comes in meanwhile.
  void catch_up();
  // Passes on the records whose program's hash has come, or with `all` every one that waits.
  void release_held(bool all);
  // Does what the records just handled have set in motion.
  void follow_up(bool observer_is_due = false);
  // An operator's order.
  Result<> obey(std::uint64_t id, Action action);

  void process(const pb::Record &record);
  void process_clock(bool only_if_moved);
  void process_policy(const LoadedPolicy &policy);
  void process_tick();
  // Tells the kernel half of the homes that have been found.
  void pass_on_accounts();
  void process_loss(pb::Loss loss);
  void process_losses(bool last); // those of the outlets

  [[nodiscard]] const engine::Engine &engine() const { return engine_; }
  [[nodiscard]] std::uint64_t unreported() const {
    return engine_.unreported() + before_outlets_.held_findings();
  }
  [[nodiscard]] bool ring_is_empty() const { return ring_is_empty_; }
  [[nodiscard]] std::uint64_t quiet_blocks() const { return output_.quiet_blocks; }
  [[nodiscard]] std::int64_t live_sandboxes() const { return live_sandboxes_; }
  [[nodiscard]] std::int64_t clock_offset_ns() const { return clock_offset_ns_; }
  // Whether what has happened lately still needs frequent ticks.
  [[nodiscard]] bool is_active(std::uint64_t now_ns) const { return now_ns < active_until_ns_; }

private:
  void from_kernel(pb::Record &record);
  void take_in(pb::Record &record);
  void judge(const pb::Record &record);
  void write_out(const pb::Record &record, std::vector<Finding> &findings);

  Parts parts_;
  engine::Engine engine_;
  engine::Output output_;
  secrets::Redactor redactor_;
  // Output waits for a hash, in one line, so that it keeps the order of the trace. Judging waits
  // only under a policy that is about hashes, and then in one line for each sandbox.
  HashWait before_engine_;
  HashWait before_outlets_;
  std::vector<pb::Record> observed_;
  kernel::RecordSink sink_ = [this](pb::Record &record) { from_kernel(record); };
  bool ring_is_empty_ = true;
  bool observer_is_due_ = false;
  bool waits_for_hashes_ = false;
  std::int64_t live_sandboxes_ = 0;
  std::int64_t clock_offset_ns_ = 0;
  std::uint64_t clock_read_ns_ = 0;
  std::uint64_t active_until_ns_ = 0;
};

} // namespace bulkhead::daemon
