// Each sandbox from its first record to its last: its profile, the wait for its names, and what is
// judged at its start and end.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>

#include "engine/judge.hpp"

namespace bulkhead::engine {

class Sandboxes {
public:
  using Table = std::map<std::uint64_t, std::shared_ptr<SandboxState>>;

  Sandboxes(const Context &context, Alerter &alerter, Judge &judge)
      : context_(context), alerter_(alerter), judge_(judge) {}

  // Before each record. `eventful`: it may change any sandbox, which a tick or a sample cannot.
  void set_time(std::uint64_t now_ns, bool eventful) {
    now_ns_ = now_ns;
    next_review_ns_ = eventful ? 0 : next_review_ns_;
  }

  void on_sandbox(const pb::Record &record, bool restated, Output &output);
  void on_tick(Output &output);
  // Has an event, sample or residue judged, or holds it while its sandbox's names are looked for.
  void admit(const pb::Record &record, Output &output);
  // Writes a record that no rule is evaluated on, with the fields of its sandbox.
  void report(const pb::Record &record, std::string_view rule_id, Output &output);

  // After a change of policy.
  void choose_again(const policy::Policy &old, Output &output);
  void stop_all_waits(Output &output);
  void clear() {
    sandboxes_.clear();
    by_id_.clear();
    retired_.clear();
  }

  [[nodiscard]] const Table &all() const { return sandboxes_; }
  [[nodiscard]] const SandboxState *find(std::uint64_t sandbox_id) const;
  [[nodiscard]] std::size_t held_records() const { return held_records_; }
  // A copy with only what describing a record needs; a stand-in if the sandbox is unknown.
  [[nodiscard]] SandboxState preview(const pb::Record &record) const;

private:
  void identify(SandboxState &sandbox, const pb::Sandbox &record) const;
  SandboxState &find_or_invent(std::uint64_t sandbox_id, Output &output);
  void choose(SandboxState &sandbox, Output &output);
  void stop_waiting(SandboxState &sandbox, Output &output);
  void announce(SandboxState &sandbox, Output &output);
  void advance(SandboxState &sandbox, Output &output);
  void judge_requirements(SandboxState &sandbox, Output &output);
  void count_instances(const policy::Profile &profile, Output &output);
  Table::iterator forget(Table::iterator entry);
  void forget_oldest(Output &output);
  void review_sandboxes(Output &output);

  const Context &context_;
  Alerter &alerter_;
  Judge &judge_;
  Table sandboxes_;
  std::unordered_map<std::uint64_t, SandboxState *> by_id_; // the same, and quicker
  std::deque<std::uint64_t> retired_;
  std::size_t held_records_ = 0;
  std::uint64_t now_ns_ = 0;         // of the record in hand
  std::uint64_t next_review_ns_ = 0; // until then, or the next record, no sandbox can change
};

} // namespace bulkhead::engine
