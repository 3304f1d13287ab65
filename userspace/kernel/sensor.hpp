// The daemon's one handle on the kernel half: starting it, hearing from it, and steering it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "kernel/knowledge.hpp"
#include "kernel/startup.hpp"
#include "kernel/stream.hpp"
#include "schema/census.hpp"
#include "schema/labels.hpp"

namespace bulkhead::kernel {

class Sensor final : public Labels {
public:
  static Result<std::unique_ptr<Sensor>> start(const SensorOptions &options,
                                               const CompiledPolicy &policy);

  [[nodiscard]] HookSet hook_set() const { return half_.programs->options().set; }
  [[nodiscard]] const std::vector<HookStatus> &hooks() const { return half_.programs->hooks(); }
  [[nodiscard]] std::vector<std::string> not_covered() const;
  // True if preemption cannot make the kernel skip a gate.
  [[nodiscard]] bool has_module_gates() const { return half_.programs->has_module_gates(); }
  [[nodiscard]] std::map<std::string, std::uint32_t> verified_instructions() const {
    return half_.programs->verified_instructions();
  }
  // Why `auto` passed over the inline set, or empty.
  [[nodiscard]] const std::string &inline_failure() const { return half_.inline_failure; }

  // Readable when something urgent waits. The rest waits for the next drain().
  [[nodiscard]] int fd() const;
  // While set, every event is urgent.
  void set_dozing(bool dozing);
  // Handles a bounded number of messages. False if more are waiting.
  bool drain(const RecordSink &sink);
  // All that happened before this time has been handed on.
  [[nodiscard]] std::uint64_t caught_up_ns() const { return stream_.caught_up_ns(); }
  // Call on every tick, after drain(): repeats, losses and repairs.
  void collect(std::uint64_t now_ns, const RecordSink &sink);
  void flush(const RecordSink &sink) { stream_.flush(sink); }

  // Programs of another version enforce beside these until this is called.
  void relieve_predecessor(const RecordSink &sink);
  [[nodiscard]] bool has_predecessor() const { return half_.predecessor.has_value(); }

  [[nodiscard]] std::shared_ptr<Banks> banks() const { return half_.banks; }
  // Puts the staged policy in force: for new sandboxes at once, and for each other at its assign().
  void switch_policy();
  void assign(std::uint64_t id, std::uint32_t profile_index, bool dismissed, bool unsure);
  // Replaces the sandbox's entries in `sandbox_keys`. None is there without those before it.
  void set_keys(std::uint64_t id, const std::vector<std::uint64_t> &given);
  [[nodiscard]] Knowledge &knowledge() { return knowledge_; }
  Result<> set_grant(std::uint64_t id, const Act &act, std::uint64_t until_ns) {
    return knowledge_.set_grant(stream_.slot_of(id), id, act, until_ns);
  }
  // Looks for sandboxes that are running unwatched, at once.
  Result<> adopt() { return adopt_tasks(half_, false); }
  std::vector<bh_notice> take_notices() { return stream_.take_notices(); }
  [[nodiscard]] pb::Totals totals(std::uint64_t id) const;
  // See Census::have_run.
  std::optional<std::vector<std::uint64_t>> have_run();
  [[nodiscard]] std::vector<std::uint64_t> doomed() const;
  // What the kernel has done by itself, since its maps were made.
  [[nodiscard]] std::uint64_t blocks() const;
  [[nodiscard]] std::uint64_t kills() const;
  // True once if the event of some rename or link has been lost.
  bool take_lost_moves();
  [[nodiscard]] bool is_sandboxed(int pidfd) const;

  Result<std::vector<Task>> tasks() override;
  [[nodiscard]] std::optional<std::uint64_t> sandbox_of(int pidfd) const override;
  [[nodiscard]] bool is_alive(std::uint64_t id) const override;
  bool doom(std::uint64_t id, bool capped) override;

private:
  explicit Sensor(KernelHalf half);
  void provide_room(const RecordSink &sink);
  void collect_missed_runs(std::uint64_t now_ns, const RecordSink &sink);
  [[nodiscard]] std::optional<bh_label> label_of(int pidfd) const;

  KernelHalf half_;
  bh_state &state_;
  Stream stream_;
  Knowledge knowledge_;
  std::unordered_map<std::uint64_t, std::vector<std::uint64_t>> keys_;
  bool needs_adoption_ = false;
  bool has_failed_to_grow_ = false;
  std::uint64_t last_scan_ns_ = 0;
  std::uint64_t last_misses_ns_ = 0;
  std::uint64_t missed_runs_ = 0;
  std::uint64_t missed_entries_ = 0;
};

} // namespace bulkhead::kernel
