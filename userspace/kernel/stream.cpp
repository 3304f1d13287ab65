#include "kernel/stream.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>

#include "kernel/decode.hpp"
#include "schema/kinds.hpp"
#include "schema/loss.hpp"

namespace bulkhead::kernel {
namespace {

std::string lost_name(std::size_t count) {
  if (count >= BH_KINDS) {
    return count == BH_LOST_BLOCKS ? "alerts of blocks" : "alerts of kills";
  }
  std::string name(count == 0 ? "repeated" : trigger_names[count]);
  std::ranges::replace(name, '_', ' ');
  return name + " events";
}

constexpr const char *no_room = "the sandbox used up its allowance, or the ring buffer was full";

constexpr std::array<std::pair<const char *, const char *>, BH_LOSSES> lost_in_kernel = {{
    {"operations", "no working memory was free in the kernel"},
    {"label updates", "task storage was busy or full; a scan repairs it"},
    {"sandboxes", "too many are running or started at once; they are watched once there is room"},
    {"sandbox changes", "the ring buffer was full; a scan repairs it"},
    {"namespace owners",
     "a sandbox made more than its share; nothing is killed on what is missing"},
    {"workspaces or programs of sandboxes",
     "the path is over 1,023 bytes, or there was no room; nothing is killed on what is missing"},
    {"questions or notices of scripts", "too many came at once, or the ring buffer was half full"},
    {"sockets or answers", "the kernel had no memory to keep what it knew of them"},
    {"requests", "their sandbox had ended before they could leave, so they were dropped unjudged"},
    {"records of written programs", "a sandbox wrote thousands of files where programs are; its "
                                    "new ones may alert, and never kill"},
    {"session variables", "those of one sandbox are over 1,023 bytes together"},
}};

template <typename T> std::optional<T> read_as(std::span<const std::byte> message) {
  T value{};
  if (message.size() < sizeof(value)) {
    return std::nullopt;
  }
  std::memcpy(&value, message.data(), sizeof(value));
  return value;
}

template <typename T> T take(T &counter) {
  return std::atomic_ref(counter).load() == 0 ? 0 : std::atomic_ref(counter).exchange(0);
}

std::size_t repeat_index(std::uint64_t word) {
  return (word >> 32) % BH_REPEAT_SLOTS;
}

// Later messages leave out what has not changed.
void fill_in(pb::Sandbox &sandbox, const pb::Sandbox &earlier) {
  if (sandbox.cgroup().empty()) {
    sandbox.set_cgroup(earlier.cgroup());
  }
  if (sandbox.creator().empty()) {
    sandbox.set_creator(earlier.creator());
    sandbox.set_launcher(earlier.launcher());
    if (earlier.has_kernel_profile()) {
      sandbox.set_kernel_profile(earlier.kernel_profile());
    }
  }
}

} // namespace

void report_loss(const RecordSink &sink, std::uint64_t now_ns, std::uint64_t count,
                 const std::string &what, const std::string &cause, std::uint64_t sandbox_id) {
  pb::Record record = record_of(make_loss(count, what, cause, sandbox_id), now_ns);
  sink(record);
}

bh_sandbox *Stream::slot_of(std::uint64_t id) const {
  const auto known = known_.find(id);
  bh_sandbox *slot = known == known_.end() ? nullptr : &slots_[known->second.slot];
  return slot != nullptr && std::atomic_ref(slot->id).load() == id ? slot : nullptr;
}

bool Stream::is_behind_on(std::uint64_t id) const {
  bh_sandbox *slot = slot_of(id);
  return slot != nullptr &&
         std::atomic_ref(slot->identity.kind).load() != known_.at(id).state.kind();
}

std::vector<std::uint64_t> Stream::ids() const {
  std::vector<std::uint64_t> ids;
  ids.reserve(known_.size());
  for (const auto &[id, known] : known_) {
    ids.push_back(id);
  }
  return ids;
}

void Stream::look_ahead(std::span<const std::byte> message) {
  if (read_as<std::uint32_t>(message) == BH_MSG_SANDBOX && decode(message, record_) &&
      !record_.sandbox().creator().empty()) {
    foreseen_.try_emplace(record_.sandbox().id(), record_.sandbox());
  }
}

// For a sandbox that is first heard of by something other than its creation.
void Stream::introduce(const bh_event &head, const RecordSink &sink) {
  pb::Record record;
  record.set_time_ns(head.time_ns);
  pb::Sandbox &sandbox = *record.mutable_sandbox();
  if (auto foreseen = foreseen_.extract(head.sandbox_id)) {
    sandbox = std::move(foreseen.mapped());
  } else if (head.type == BH_MSG_SANDBOX) {
    sandbox = record_.sandbox();
  } else {
    bh_sandbox &slot = slots_[head.slot];
    decode_identity(slot.identity, sandbox);
    sandbox.set_started(slot.started != 0);
    if (std::atomic_ref(slot.id).load() != head.sandbox_id) { // that was the slot's next user
      sandbox.Clear();
    }
    sandbox.set_id(head.sandbox_id);
  }
  if (sandbox.creator().empty()) {
    sandbox.set_kernel_profile(head.profile);
    needs_restating_ = true;
  }
  sandbox.clear_totals();
  sandbox.set_change(pb::Sandbox::CREATED);
  sandbox.set_adopted(sandbox.started());
  known_[head.sandbox_id] = {head.slot, sandbox};
  sink(record);
}

void Stream::end_sandbox(std::uint64_t id, pb::Record &record, const RecordSink &sink) {
  outcomes_.release_sandbox(id, sink);
  collect_lost_events(id, known_.at(id).slot, record.time_ns(), sink);
  known_.erase(id);
  recent_.erase(id);
  sink(record);
}

void Stream::accept_sandbox(const bh_event &head, const RecordSink &sink) {
  pb::Sandbox &sandbox = *record_.mutable_sandbox();
  foreseen_.erase(head.sandbox_id);
  const auto [known, is_new] = known_.try_emplace(head.sandbox_id, Known{head.slot, {}});
  if (!is_new && sandbox.change() == pb::Sandbox::CREATED) {
    sandbox.set_change(pb::Sandbox::UPDATED);
  }
  fill_in(sandbox, known->second.state);
  if (sandbox.change() == pb::Sandbox::ENDED) {
    end_sandbox(head.sandbox_id, record_, sink);
    return;
  }
  known->second.state = sandbox;
  sink(record_);
}

bool Stream::decode_message(std::span<const std::byte> message) {
  const auto head = read_as<bh_event>(message);
  if (!head || head->slot >= slots_.size() || !decode(message, record_)) {
    return false;
  }
  if (record_.has_event()) {
    record_.mutable_event()->set_earlier_policy(head->profile != 0 && head->bank != state_.bank);
  }
  return true;
}

void Stream::accept(std::span<const std::byte> message, const RecordSink &sink) {
  if (read_as<std::uint32_t>(message) == BH_MSG_REPEAT) {
    if (const auto repeat = read_as<bh_repeat>(message)) {
      report_repeats(repeat->sandbox_id, repeat->word, latest_ns_, sink);
    }
    return;
  }
  if (const auto outcome = read_as<bh_outcome>(message);
      outcome && outcome->type == BH_MSG_OUTCOME) {
    return outcomes_.accept(*outcome, sink);
  }
  if (const auto notice = read_as<bh_notice>(message);
      notice && (notice->type == BH_MSG_QUESTION || notice->type == BH_MSG_SCRIPT)) {
    notices_.push_back(*notice);
    return;
  }
  const auto head = read_as<bh_event>(message);
  if (!head || !decode_message(message)) {
    report_loss(sink, head ? head->time_ns : latest_ns_, 1, "kernel messages", "malformed",
                head ? head->sandbox_id : 0);
    return;
  }
  latest_ns_ = std::max<std::uint64_t>(latest_ns_, head->time_ns);
  if (head->type == BH_MSG_SANDBOX) { // it may be counted among the others
    catch_up(latest_ns_, sink);
  }
  if (!known_.contains(head->sandbox_id) &&
      (head->type == BH_MSG_EVENT || head->operation != BH_CREATED)) {
    introduce(*head, sink);
  }
  if (head->type == BH_MSG_SANDBOX) {
    accept_sandbox(*head, sink);
    return;
  }
  if (head->of.act.awaited != 0 && head->enforced == 0) {
    return outcomes_.await(head->of.act.awaited, record_, sink);
  }
  if (head->act != 0) {
    RecentActs &recent = recent_[head->sandbox_id];
    auto &[current, previous] = recent.acts[repeat_index(head->act)];
    std::swap(current, previous);
    current.key = head->act & ~BH_REPEAT_COUNT_MASK;
    current.message.assign(message.begin(), message.end());
    recent.idle_collections = 0;
  }
  sink(record_);
}

void Stream::report_repeats(std::uint64_t id, std::uint64_t word, std::uint64_t now_ns,
                            const RecordSink &sink) {
  const std::uint64_t count = word & BH_REPEAT_COUNT_MASK;
  if (count == 0) {
    return;
  }
  if (const auto recent = recent_.find(id); recent != recent_.end()) {
    for (const Reported &act : recent->second.acts[repeat_index(word)]) {
      if (act.key == word - count && decode_message(act.message)) {
        record_.set_time_ns(std::max(now_ns, record_.time_ns()));
        record_.mutable_event()->set_repeats(count);
        sink(record_);
        return;
      }
    }
  }
  report_loss(sink, now_ns, count, "repeated events",
              "the event that they repeat is no longer known", id);
}

// Emptying a slot makes the kernel send the act up in full the next time, so only sandboxes that
// were heard from lately can have counts waiting.
void Stream::collect_repeats(std::uint64_t now_ns, const RecordSink &sink) {
  for (auto &[id, recent] : recent_) {
    bh_sandbox *slot = slot_of(id);
    recent.idle_collections++;
    for (std::size_t i = 0; slot != nullptr && i < BH_REPEAT_SLOTS; i++) {
      const std::atomic_ref shared(slot->repeats[i]);
      const auto is_heard = [&acts = recent.acts[i]](std::uint64_t word) {
        return word != 0 &&
               std::ranges::find(acts, word & ~BH_REPEAT_COUNT_MASK, &Reported::key) != acts.end();
      };
      __u64 word = shared.load();
      while (is_heard(word) && !shared.compare_exchange_weak(word, 0)) {
      }
      if (is_heard(word)) {
        report_repeats(id, word, now_ns, sink);
      }
    }
  }
  std::erase_if(recent_, [](const auto &entry) { return entry.second.idle_collections > 2; });
}

// What a daemon that was killed had yet to collect.
void Stream::collect_inherited_repeats(std::uint64_t now_ns, const RecordSink &sink) {
  for (const auto &[id, known] : known_) {
    bh_sandbox *slot = slot_of(id);
    for (std::size_t i = 0; slot != nullptr && i < BH_REPEAT_SLOTS; i++) {
      report_repeats(id, take(slot->repeats[i]), now_ns, sink);
    }
  }
}

void Stream::collect_lost_events(std::uint64_t id, std::uint32_t slot, std::uint64_t now_ns,
                                 const RecordSink &sink) {
  for (std::size_t kind = 0; kind < BH_LOST_COUNTS; kind++) {
    if (const std::uint32_t count = take(slots_[slot].lost[kind])) {
      report_loss(sink, now_ns, count, lost_name(kind), no_room, id);
    }
  }
}

void Stream::collect_all_lost_events(std::uint64_t now_ns, const RecordSink &sink) {
  for (const auto &[id, known] : known_) {
    collect_lost_events(id, known.slot, now_ns, sink);
  }
  // Of sandboxes that were never heard of.
  std::array<std::uint64_t, BH_LOST_COUNTS> counts{};
  for (std::uint32_t slot = 0; slot < slots_.size(); slot++) {
    for (std::size_t kind = 0; kind < BH_LOST_COUNTS; kind++) {
      counts[kind] += take(slots_[slot].lost[kind]);
    }
  }
  for (std::size_t kind = 0; kind < BH_LOST_COUNTS; kind++) {
    if (counts[kind] != 0) {
      report_loss(sink, now_ns, counts[kind], lost_name(kind), no_room);
    }
  }
}

// An end that found no room in the ring is reported where it would have come.
void Stream::catch_up(std::uint64_t time_ns, const RecordSink &sink) {
  latest_ns_ = std::max(latest_ns_, time_ns);
  const std::uint64_t last_ns = std::atomic_ref(state_.lost_end_ns).load();
  if (last_ns == settled_end_ns_) {
    return;
  }
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ends;
  for (const auto &[id, known] : known_) {
    bh_sandbox &slot = slots_[known.slot];
    if (std::atomic_ref(slot.lost_end_id).load() >= id && slot.lost_end_ns <= latest_ns_) {
      ends.emplace_back(slot.lost_end_ns, id);
    }
  }
  std::ranges::sort(ends);
  for (const auto &[end_ns, id] : ends) {
    pb::Record record;
    record.set_time_ns(end_ns);
    *record.mutable_sandbox() = known_.at(id).state;
    record.mutable_sandbox()->set_change(pb::Sandbox::ENDED);
    end_sandbox(id, record, sink);
  }
  // Another CPU may be about to note an earlier one.
  settled_end_ns_ = latest_ns_ > last_ns + BH_NS_PER_SECOND ? last_ns : settled_end_ns_;
}

void Stream::collect(std::uint64_t now_ns, const RecordSink &sink) {
  outcomes_.release_overdue(now_ns, sink);
  collect_repeats(now_ns, sink);
  const bool is_first = !std::exchange(has_collected_, true);
  if (is_first && state_.generation > 1) {
    collect_inherited_repeats(now_ns, sink);
  }
  if (take(state_.events_lost) != 0) {
    collect_all_lost_events(now_ns, sink);
  }
  for (std::size_t cause = 0; cause < BH_LOSSES; cause++) {
    if (const std::uint64_t count = take(state_.lost[cause])) {
      report_loss(sink, now_ns, count, lost_in_kernel[cause].first, lost_in_kernel[cause].second);
      needs_restating_ |= cause < BH_LOST_NOTICE;
    }
  }
}

} // namespace bulkhead::kernel
