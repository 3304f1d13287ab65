#include "trace/flight_recorder.hpp"

#include <algorithm>
#include <cctype>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "abi/wire.h"
#include "schema/fields.hpp"
#include "trace/incident.hpp"
#include "trace/incident_store.hpp"
#include "trace/records.hpp"

namespace bulkhead::trace {
namespace {

// Every sandbox is sure of the least. It may grow towards the most only while it holds less than a
// share of what is left of the pool, so a few noisy ones cannot use the pool up.
constexpr std::size_t least_history_bytes = 16 << 10;
constexpr std::size_t most_history_bytes = 256 << 10;
constexpr std::size_t history_pool_bytes = 3 << 19;
constexpr std::size_t pool_shares = 4;
// Leftovers and late names are reported after a sandbox's end.
constexpr std::uint64_t linger_ns = 10 * second_ns;
constexpr std::size_t max_lingering = 256;
constexpr std::size_t max_histories = 2 * BH_MAX_SANDBOXES;
constexpr std::size_t max_incident_bytes = 2 << 20;
// Later alerts of one incident reach its file at the next tick.
constexpr unsigned alerts_flushed_at_once = 32;
constexpr std::uint64_t saving_period_ns = 60 * second_ns;
constexpr std::size_t max_saves_per_period = 6;
constexpr std::int64_t high_severity = 73;

class RingFlightRecorder final : public FlightRecorder {
public:
  RingFlightRecorder(std::unique_ptr<IncidentStore> store, const FlightOptions &options)
      : store_(std::move(store)), signer_(options.signer), after_ns_(options.after_ns) {}

  void write(const pb::Record &record) override {
    ++now_.sequence;
    now_ns_ = std::max(now_ns_, record.time_ns());
    if (const std::uint64_t id = sandbox_of(record); id != 0) {
      write_for_sandbox(id, record);
    } else if (record.has_tick()) {
      now_.tick_ns = record.time_ns();
      tick();
    } else if (record.has_clock()) {
      now_.clock_ns = record.time_ns();
      now_.clock_unix_ns = record.clock().unix_ns();
    } else {
      write_for_all(record);
    }
  }

  void on_finding(Finding &finding) override {
    const auto watched = sandboxes_.find(finding.sandbox_id);
    if (finding.kind != FindingKind::alert || watched == sandboxes_.end()) {
      return;
    }
    ++now_.sequence;
    const History::Item mark{now_, {}, fingerprint(finding)};
    add_to_open(finding.sandbox_id, mark);
    remember(watched->second, pb::Record::default_instance(), mark);
    const auto *severity = finding.get<std::int64_t>(field::event_severity);
    if (severity == nullptr || *severity < high_severity) {
      return;
    }
    const Result<std::string> name = save(watched->second, finding);
    const Result<> saved = name ? store_->confirm(*name) : fail(name.error());
    if (saved) {
      finding.fields.push_back({std::string(field::incident_trace), store_->path_of(*name)});
    } else {
      ++unsaved_[saved.error().message];
      open_.erase(finding.sandbox_id);
    }
  }

  std::vector<pb::Loss> take_losses() override {
    std::vector<pb::Loss> losses;
    if (now_ns_ < next_report_ns_ && !closed_) {
      return losses;
    }
    if (const IncidentStore::Failures failed = store_->take_failures(); failed.count != 0) {
      unsaved_[failed.cause] += failed.count;
    }
    for (const auto &[cause, count] : std::exchange(unsaved_, {})) {
      losses.push_back(recording_loss(count, "incident trace writes", cause));
      next_report_ns_ = now_ns_ + second_ns;
    }
    return losses;
  }

  [[nodiscard]] std::string problem() const override { return store_->problem(); }

  Result<> close() override {
    closed_ = true;
    for (auto &[id, open] : std::exchange(open_, {})) {
      flush(open);
    }
    store_->drain();
    return {};
  }

private:
  struct Watched {
    History history;
    std::set<std::string, std::less<>> saved_rules;
    std::uint64_t saving_since_ns = 0;
    std::size_t recent_saves = 0;
    std::uint64_t heard_ns = 0;
    bool ended = false;
  };

  struct Open {
    Incident incident;
    std::string name;
    std::uint64_t until_ns = 0;
    unsigned alerts = 0;
    bool writable = true;
  };

  void remember(Watched &watched, const pb::Record &record, History::Item item) {
    const std::size_t before = watched.history.size_bytes();
    const std::size_t spare = history_pool_bytes - std::min(history_pool_bytes, held_bytes_);
    watched.history.add(
        record, std::move(item),
        std::clamp(std::max(before, spare / pool_shares), least_history_bytes, most_history_bytes));
    held_bytes_ += watched.history.size_bytes() - before;
    watched.heard_ns = now_ns_;
  }

  void forget(std::uint64_t id) {
    if (const auto gone = sandboxes_.extract(id)) {
      held_bytes_ -= gone.mapped().history.size_bytes();
    }
  }

  void write_for_sandbox(std::uint64_t id, const pb::Record &record) {
    History::Item item{now_, record.SerializeAsString()};
    if (item.record.size() > max_incident_bytes / 2) {
      ++unsaved_["a record is over the size limit"];
      return;
    }
    add_to_open(id, item);
    Watched &watched = sandboxes_[id];
    remember(watched, record, std::move(item));
    if (record.sandbox().change() == pb::Sandbox::ENDED && !std::exchange(watched.ended, true)) {
      ended_.emplace_back(now_ns_, id);
    }
    if (ended_.size() > max_lingering) {
      forget(ended_.front().second);
      ended_.pop_front();
    }
    if (sandboxes_.size() > max_histories) { // only if the ends of sandboxes were lost
      forget(std::ranges::min_element(sandboxes_, {}, [](const auto &entry) {
               return entry.second.heard_ns;
             })->first);
    }
  }

  void write_for_all(const pb::Record &record) {
    const std::string bytes = record.SerializeAsString();
    if (record.has_policy()) {
      policy_ = bytes;
      policy_sequence_ = now_.sequence;
      head_ = {};
    } else if (record.has_sensor() && record.sensor().state() == pb::Sensor::STARTED) {
      sensor_ = bytes;
      head_ = {};
    } else if (record.has_sensor() && record.sensor().state() == pb::Sensor::HEARTBEAT) {
      return;
    }
    for (auto &[id, open] : open_) {
      add_to_open(id, {now_, bytes});
    }
    stop_ = record.has_sensor() && record.sensor().state() == pb::Sensor::STOPPED ? bytes : "";
  }

  void add_to_open(std::uint64_t id, const History::Item &item) {
    const auto found = open_.find(id);
    if (found == open_.end() || !found->second.writable) {
      return;
    }
    Open &open = found->second;
    open.incident.add(item);
    if (open.incident.payload().size() >= usual_block_bytes) {
      flush(open);
    }
  }

  // False if the records did not reach the file.
  bool flush(Open &open) {
    if (!open.writable || open.incident.payload().empty()) {
      return open.writable;
    }
    const Result<> written = store_->extend(open.name, open.incident.flush(packer_));
    if (!written) {
      ++unsaved_[written.error().message];
    }
    open.writable = written && open.incident.raw_bytes() < max_incident_bytes;
    return written.has_value();
  }

  void tick() {
    for (auto &[id, open] : open_) {
      flush(open);
    }
    std::erase_if(open_, [this](const auto &entry) { return now_ns_ >= entry.second.until_ns; });
    for (; !ended_.empty() && now_ns_ >= ended_.front().first + linger_ns; ended_.pop_front()) {
      forget(ended_.front().second);
    }
  }

  // The same for every incident under one policy, and the largest part of most.
  const Packed &head() {
    if (head_.bytes.empty()) {
      CheckpointBuilder checkpoint(now_ns_, "incident");
      checkpoint.add(clock_record(now_));
      checkpoint.add(policy_.size() <= max_record_bytes ? policy_ : "");
      checkpoint.add(sensor_);
      std::string payload;
      checkpoint.move_into(payload);
      head_ = packer_.pack(payload);
    }
    return head_;
  }

  Incident compose(const Watched &watched, const Finding &alert) {
    Incident incident(head(), signer_);
    CheckpointBuilder checkpoint(alert.time_ns, "incident",
                                 std::string(alert.text(field::event_id)));
    checkpoint.add(clock_record(now_));
    if (alert.text(field::rule_id) ==
        "budget.instances") { // the one rule that counts other sandboxes
      for (const auto &[id, other] : sandboxes_) {
        if (&other != &watched && !other.ended && other.history.identity() != nullptr &&
            checkpoint.size_bytes() < max_incident_bytes / 2) {
          checkpoint.add(*other.history.identity());
        }
      }
    }
    // What came under an earlier policy is shown, but not judged again under this one.
    const std::vector<const History::Item *> items = watched.history.items();
    auto item = items.begin();
    for (; item != items.end() && (*item)->moment.sequence < policy_sequence_; ++item) {
      checkpoint.add((*item)->record);
    }
    checkpoint.move_into(incident.payload());
    for (; item != items.end(); ++item) {
      incident.add(**item);
    }
    if (watched.history.forgotten() != 0) {
      pb::Record loss;
      loss.set_time_ns(alert.time_ns);
      *loss.mutable_loss() = recording_loss(watched.history.forgotten(), "earlier records",
                                            "beyond the flight recorder's reach", alert.sandbox_id);
      incident.add({now_, loss.SerializeAsString()});
    }
    incident.add({now_, stop_});
    return incident;
  }

  Result<std::string> save(Watched &watched, const Finding &alert) {
    if (const auto found = open_.find(alert.sandbox_id); found != open_.end()) {
      Open &open = found->second;
      if (open.writable && (++open.alerts > alerts_flushed_at_once || flush(open))) {
        open.until_ns = now_ns_ + after_ns_;
        return open.name;
      }
      open_.erase(found);
    }
    std::string owner(alert.text(field::sandbox_id));
    std::ranges::replace_if(owner, [](unsigned char byte) { return std::isalnum(byte) == 0; }, '-');
    // A flood of one kind of act may not keep the disk busy, nor push out the sandbox's other acts.
    const bool new_rule = watched.saved_rules.emplace(alert.text(field::rule_id)).second;
    if (now_ns_ >= watched.saving_since_ns + saving_period_ns) {
      watched.saving_since_ns = now_ns_;
      watched.recent_saves = 0;
    }
    if (++watched.recent_saves > max_saves_per_period && !new_rule) {
      return fail("the sandbox has used its share of incident traces");
    }
    Incident incident = compose(watched, alert);
    const auto unix_ns = static_cast<std::int64_t>(static_cast<std::uint64_t>(now_.clock_unix_ns) +
                                                   now_ns_ - now_.clock_ns);
    Result<std::string> name = store_->create(owner, unix_ns, incident.flush(packer_));
    if (name) {
      open_.emplace(alert.sandbox_id, Open{std::move(incident), *name, now_ns_ + after_ns_});
    }
    return name;
  }

  std::unique_ptr<IncidentStore> store_;
  std::shared_ptr<const Signer> signer_;
  std::uint64_t after_ns_;
  Packer packer_;
  Moment now_;
  std::uint64_t now_ns_ = 0;
  bool closed_ = false;
  std::string policy_;
  std::uint64_t policy_sequence_ = 0;
  std::string sensor_;
  std::string stop_;
  Packed head_;
  std::unordered_map<std::uint64_t, Watched> sandboxes_;
  std::deque<std::pair<std::uint64_t, std::uint64_t>> ended_; // when, and which
  std::size_t held_bytes_ = 0;
  std::map<std::uint64_t, Open> open_;
  std::map<std::string, std::uint64_t> unsaved_; // by cause
  std::uint64_t next_report_ns_ = 0;
};

} // namespace

Result<std::unique_ptr<FlightRecorder>> FlightRecorder::open(const FlightOptions &options) {
  auto store = IncidentStore::open(options.folder, options.quota_bytes);
  if (!store) {
    return fail(store.error());
  }
  return std::unique_ptr<FlightRecorder>(
      std::make_unique<RingFlightRecorder>(std::move(*store), options));
}

} // namespace bulkhead::trace
