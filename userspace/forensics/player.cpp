#include "forensics/player.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "output/encode/escape.hpp"
#include "schema/fields.hpp"
#include "trace/records.hpp"

namespace bulkhead::forensics {
namespace {

// Copies of a record come at the same moment, so this is far more than is needed.
constexpr std::size_t max_remembered = 1 << 18;
constexpr std::size_t max_faults_shown = 20;
constexpr std::uint64_t least_bytes_read_ahead = 64 << 10;
// A sandbox's id counts microseconds since the boot.
constexpr unsigned boot_shift = 48;

class Progress {
public:
  explicit Progress(bool wanted) : wanted_(wanted) {}
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress() {
    if (shown_) {
      std::fputs("\x1b[K", stderr);
    }
  }

  void count(const trace::Reader &reader, std::uint64_t read) {
    using namespace std::chrono_literals;
    if (++records_ % 4096 != 0 || !wanted_ || std::chrono::steady_clock::now() < last_ + 1s) {
      return;
    }
    last_ = std::chrono::steady_clock::now();
    shown_ = true;
    const std::string part = reader.size_bytes() == 0
                                 ? fmt::format("{} MiB", read >> 20)
                                 : fmt::format("{}%", read * 100 / reader.size_bytes());
    // The cursor goes back to the margin, so that the next line of output covers this one.
    std::fputs(fmt::format("{} records, {}\x1b[K\r", records_, part).c_str(), stderr);
  }

private:
  bool wanted_;
  bool shown_ = false;
  std::uint64_t records_ = 0;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

} // namespace

Player::Player(std::unique_ptr<trace::Reader> reader, PlayOptions options)
    : options_(std::move(options)),
      lane_(std::make_unique<Lane>(Lane{engine::Engine(options_.loaded)})) {
  catalogue_.name = reader->name();
  catalogue_.files = 1;
  lane_->reader = std::move(reader);
  output_.plain_kinds = options_.plain_kinds;
  output_.sought = options_.sought;
  renew_engine();
}

Result<std::unique_ptr<Player>> Player::open(Catalogue catalogue, PlayOptions options) {
  auto reader = catalogue.streams.front().files.front().open();
  if (!reader) {
    return fail(reader.error());
  }
  auto player = std::make_unique<Player>(std::move(*reader), std::move(options));
  player->catalogue_ = std::move(catalogue);
  const Stream &first = player->catalogue_.streams.front();
  player->lane_->files = std::span(first.files).subspan(1);
  player->lane_->may_overlap = first.may_overlap;
  player->faults_ = player->catalogue_.faults;
  for (const std::string &fault : player->faults_) {
    ++player->integrity_.damaged_places;
    player->integrity_.damage.push_back({.what = fault, .is_of_set = true});
  }
  return player;
}

void Player::renew_engine() {
  lane_->engine = engine::Engine(options_.loaded);
  lane_->part = ++parts_;
  if (options_.policy) {
    lane_->engine.set_policy(options_.policy);
  }
}

void Player::begin_lane(const Stream &stream) {
  lane_ = std::make_unique<Lane>(Lane{.engine = engine::Engine(options_.loaded),
                                      .files = stream.files,
                                      .may_overlap = stream.may_overlap});
  renew_engine();
}

std::uint64_t Player::start_ns() const {
  const std::uint64_t own_ns = lane_->start_ns.value_or(0);
  return !catalogue_.start_unix_ns ? own_ns
                                   : own_ns - static_cast<std::uint64_t>(unix_ns(own_ns)) +
                                         static_cast<std::uint64_t>(*catalogue_.start_unix_ns);
}

std::uint64_t Player::sandbox_key(const pb::Record &record) const {
  const std::uint64_t id = sandbox_of(record);
  return id == 0 ? 0 : id ^ lane_->boot_mask;
}

Finding Player::describe(const pb::Record &record) const {
  Finding finding = lane_->engine.describe(record);
  finding.sandbox_id = sandbox_key(record);
  return finding;
}

void Player::finish_file() {
  const trace::Reader &reader = *lane_->reader;
  const trace::Integrity &own = reader.integrity();
  integrity_.version =
      own.version.minor >= integrity_.version.minor ? own.version : integrity_.version;
  for (const auto total :
       {&trace::Integrity::bytes, &trace::Integrity::blocks, &trace::Integrity::unknown_records,
        &trace::Integrity::damaged_places, &trace::Integrity::gaps}) {
    integrity_.*total += own.*total;
  }
  for (trace::Damage damage : own.damage) {
    if (integrity_.damage.size() < trace::Integrity::max_listed) {
      damage.what += catalogue_.files > 1 ? ", in " + reader.name() : "";
      integrity_.damage.push_back(std::move(damage));
    }
  }
  if (const Result<> verdict = reader.verdict(); !verdict) {
    faults_.push_back(verdict.error().message);
  }
  has_resumed_ |= reader.has_resumed();
}

Result<> verdict_of(const std::vector<std::string> &faults) {
  const std::size_t shown = std::min(faults.size(), max_faults_shown);
  std::string message = fmt::to_string(fmt::join(std::span(faults).first(shown), "\n"));
  message += shown < faults.size() ? fmt::format("\nand {} more", faults.size() - shown) : "";
  return faults.empty() ? Result<>() : fail(std::move(message), Status::damaged);
}

// After a lost block the engine may take a repeat for a first act, miscount a fold, or judge under
// a policy that had been replaced. So its findings wait for the fingerprints that follow the
// record.
void Player::read_on(const Listener &listener) {
  Lane &lane = *lane_;
  if (lane.reader && !lane.steps) {
    // A pipe may never end, and a thread for each of many streams would gain nothing.
    lane.steps = std::make_unique<trace::ReadAhead>(
        *lane.reader, options_.reads_ahead && catalogue_.streams.size() <= 1 &&
                          lane.reader->size_bytes() >= least_bytes_read_ahead);
  }
  lane.record = lane.steps ? lane.steps->next().record : nullptr;
  deliver(listener, true);
  lane.has_gap |= lane.steps && lane.steps->last().has_gap;
  if (lane.reader && lane.record == nullptr) {
    finish_file();
  }
  while (lane.record == nullptr && !lane.files.empty()) {
    auto reader = lane.files.front().open();
    lane.files = lane.files.subspan(1);
    if (!reader) {
      faults_.push_back(reader.error().message);
      continue;
    }
    lane.steps.reset();
    lane.reader = std::move(*reader);
    lane.joined_files = std::min<std::uint64_t>(lane.joined_files, 1);
    return read_on(listener);
  }
}

void Player::observe(const pb::Record &record) {
  Lane &lane = *lane_;
  // Files joined end to end share an engine only if they are whole recordings.
  const std::uint64_t joined = lane.steps->last().files;
  if (const std::uint64_t before = std::exchange(lane.joined_files, joined); before != joined) {
    const bool was_excerpt = std::exchange(lane.is_excerpt, lane.steps->last().is_excerpt);
    if (before != 0 && (was_excerpt || lane.is_excerpt)) {
      lane.may_overlap = true;
      lane.run_hash = 0;
      renew_engine();
    }
  }
  for_each_stated(record, [&](const pb::Record &stated) {
    lane.clock.observe(stated);
    if (stated.has_sensor() && stated.sensor().state() == pb::Sensor::STARTED) {
      const pb::Sensor &sensor = stated.sensor();
      lane.host = sensor.hostname();
      lane.run_hash = hash_bytes(sensor.run_id() + lane.host);
      lane.boot_mask =
          boots_.try_emplace(lane.host + sensor.machine_id() + sensor.boot_id(), boots_.size())
              .first->second
          << boot_shift;
    }
  });
  // An incident trace opens at its alert, and then goes back to what led up to it.
  if (is_timed(record)) {
    lane.start_ns = lane.start_ns.value_or(record.time_ns());
  }
}

// A policy or a clock may come before its run is known.
std::optional<std::uint64_t> Player::key_of(const pb::Record &record) const {
  if (!checks_repeats()) {
    return std::nullopt;
  }
  return hash_text(record.has_policy() || record.has_clock() ? 0 : lane_->run_hash,
                   record.SerializeAsString());
}

bool Player::is_repeat(std::optional<std::uint64_t> key) {
  if (!key) {
    return false;
  }
  if (const auto earlier = seen_earlier_.find(*key); earlier != seen_earlier_.end()) {
    return earlier->second != lane_->part;
  }
  if (seen_.size() >= max_remembered) {
    seen_earlier_ = std::exchange(seen_, {});
  }
  return seen_.try_emplace(*key, lane_->part).first->second != lane_->part;
}

void Player::deliver(const Listener &listener, bool only_confirmed) {
  if (output_.findings.empty()) {
    return output_.clear();
  }
  std::vector<std::uint32_t> raised;
  if (only_confirmed) {
    raised = lane_->steps->last().fingerprints;
    std::ranges::sort(raised);
  }
  for (Finding &finding : output_.findings) {
    finding.sandbox_id ^= finding.sandbox_id == 0 ? 0 : lane_->boot_mask;
    if (only_confirmed && finding.kind == FindingKind::alert &&
        !std::ranges::binary_search(raised, trace::fingerprint(finding))) {
      ++withheld_;
    } else if (listener.finding &&
               !(checks_repeats() &&
                 is_repeat(hash_text(lane_->run_hash, finding.text(field::event_id))))) {
      listener.finding(finding);
    }
  }
  output_.clear();
}

Result<> Player::step(const Listener &listener) {
  const pb::Record &record = *lane_->record;
  observe(record);
  if (listener.before) {
    listener.before(record);
  }
  if (const Result<> processed = lane_->engine.process(record, output_); !processed) {
    return fail(reader().name() + ": its policy does not load, so give one with --rules: " +
                processed.error().message);
  }
  if (listener.record) {
    for_each_stated(record, [&](const pb::Record &stated) {
      if (!is_repeat(stated)) {
        listener.record(stated, &stated != &record);
      }
    });
  }
  if (!lane_->has_gap || options_.policy || options_.keep_unconfirmed) {
    deliver(listener, false);
  }
  read_on(listener);
  return {};
}

Result<> Player::play(const Listener &listener) {
  Progress progress(options_.show_progress);
  std::multimap<std::int64_t, std::unique_ptr<Lane>> resting;
  auto waiting = std::span(catalogue_.streams).subspan(catalogue_.streams.empty() ? 0 : 1);
  for (read_on(listener);;) {
    const std::int64_t next_rested = resting.empty() ? INT64_MAX : resting.begin()->first;
    const std::int64_t next_start =
        waiting.empty() || options_.in_turn ? INT64_MAX : waiting.front().start_unix_ns;
    while (lane_->record != nullptr && lane_->position() <= std::min(next_rested, next_start)) {
      progress.count(reader(), lane_->steps->last().bytes);
      if (Result<> stepped = step(listener); !stepped) {
        return stepped;
      }
    }
    if (lane_->record != nullptr) {
      const std::int64_t position = lane_->position();
      resting.emplace(position, std::move(lane_));
    }
    if (!waiting.empty() && next_start <= next_rested) {
      begin_lane(waiting.front());
      waiting = waiting.subspan(1);
      read_on(listener);
    } else if (!resting.empty()) {
      lane_ = std::move(resting.extract(resting.begin()).mapped());
    } else {
      return {};
    }
  }
}

} // namespace bulkhead::forensics
