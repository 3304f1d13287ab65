// Runs traces through the engine, merged in order of time. Each stream has an engine of its own. It
// builds nothing that can act on a sandbox.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>

#include "engine/engine.hpp"
#include "forensics/catalogue.hpp"
#include "forensics/times.hpp"
#include "trace/read_ahead.hpp"

namespace bulkhead::forensics {

struct PlayOptions {
  std::shared_ptr<const policy::Policy> policy = {}; // null: the one in the trace
  bool keep_unconfirmed = false;
  bool show_progress = false; // on standard error, once it has taken a second
  bool in_turn = false;       // one stream after the other, with nothing left out as a repeat
  bool reads_ahead = false;   // on another thread, so the listener must leave reader() alone
  // As in engine::Output.
  std::uint64_t plain_kinds = 0;
  const policy::Conditions *sought = nullptr;
  std::shared_ptr<engine::LoadedPolicies> loaded = std::make_shared<engine::LoadedPolicies>();
};

// But for `before`, these get once what several traces hold.
struct Listener {
  // Before the engine has seen the record.
  std::function<void(const pb::Record &)> before = {};
  // After it has: once for each record, or for each that a Checkpoint restates.
  std::function<void(const pb::Record &, bool restated)> record = {};
  std::function<void(const Finding &)> finding = {};
};

// Status::damaged, with the first of them, unless there are none.
Result<> verdict_of(const std::vector<std::string> &faults);

class Player {
public:
  Player(std::unique_ptr<trace::Reader> reader, PlayOptions options);
  // Opens the first file.
  static Result<std::unique_ptr<Player>> open(Catalogue catalogue, PlayOptions options);

  // Reads to the end. Damage is no failure here: ask for the verdict.
  Result<> play(const Listener &listener);

  // These are about the stream of the latest record.
  [[nodiscard]] const engine::Engine &engine() const { return lane_->engine; }
  [[nodiscard]] const trace::Reader &reader() const { return *lane_->reader; }
  [[nodiscard]] std::int64_t unix_ns(std::uint64_t boot_ns) const {
    return lane_->clock.unix_ns(boot_ns);
  }
  [[nodiscard]] std::uint64_t start_ns() const; // of the earliest trace, on its boot clock
  [[nodiscard]] bool has_begun() const { return lane_->start_ns.has_value(); }
  [[nodiscard]] std::uint32_t part() const { return lane_->part; } // differs for each engine
  [[nodiscard]] bool is_repeat(const pb::Record &record) { return is_repeat(key_of(record)); }
  [[nodiscard]] const std::string &host() const { return lane_->host; }
  // The sandbox's id, made unique among hosts and boots. Findings have it as their sandbox_id.
  [[nodiscard]] std::uint64_t sandbox_key(const pb::Record &record) const;
  [[nodiscard]] Finding describe(const pb::Record &record) const;

  // These are about all that has been read.
  [[nodiscard]] const Catalogue &catalogue() const { return catalogue_; }
  [[nodiscard]] const trace::Integrity &integrity() const { return integrity_; }
  // An error with Status::damaged that locates the damage, if there has been any.
  Result<> verdict() const { return verdict_of(faults_); }
  [[nodiscard]] const std::vector<std::string> &faults() const { return faults_; }
  [[nodiscard]] bool has_resumed() const { return has_resumed_; }
  // Alerts after a lost block that the live sensor is not known to have raised.
  [[nodiscard]] std::uint64_t withheld() const { return withheld_; }

private:
  struct Lane {
    engine::Engine engine;
    std::span<const TraceFile> files = {}; // those still to come
    std::unique_ptr<trace::Reader> reader = {};
    std::unique_ptr<trace::ReadAhead> steps = {}; // of that reader
    const pb::Record *record = nullptr;           // the next
    WallClock clock = {};
    std::optional<std::uint64_t> start_ns = {};
    std::string host = {};
    std::uint64_t boot_mask = 0;
    std::uint64_t run_hash = 0;
    std::uint64_t joined_files = 0;
    std::uint32_t part = 0;
    bool may_overlap = false;
    bool is_excerpt = false;
    bool has_gap = false;

    [[nodiscard]] std::int64_t position() const {
      return is_timed(*record) ? clock.unix_ns(record->time_ns()) : INT64_MIN;
    }
  };

  void renew_engine();
  void begin_lane(const Stream &stream);
  void read_on(const Listener &listener);
  void finish_file();
  void observe(const pb::Record &record);
  Result<> step(const Listener &listener);
  void deliver(const Listener &listener, bool only_confirmed);
  [[nodiscard]] std::optional<std::uint64_t> key_of(const pb::Record &record) const;
  bool is_repeat(std::optional<std::uint64_t> key);
  [[nodiscard]] bool checks_repeats() const {
    return !options_.in_turn && (lane_->may_overlap || lane_->is_excerpt);
  }

  PlayOptions options_;
  Catalogue catalogue_;
  std::unique_ptr<Lane> lane_;
  engine::Output output_;
  std::map<std::string, std::uint64_t> boots_;
  // Which part first had each record or finding: the latest, and those before.
  std::unordered_map<std::uint64_t, std::uint32_t> seen_;
  std::unordered_map<std::uint64_t, std::uint32_t> seen_earlier_;
  std::uint32_t parts_ = 0;
  trace::Integrity integrity_;
  std::vector<std::string> faults_;
  bool has_resumed_ = false;
  std::uint64_t withheld_ = 0;
};

} // namespace bulkhead::forensics
