#include "kernel/sensor.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include <bpf/bpf.h>
#include <spdlog/spdlog.h>

#include "base/clock.hpp"
#include "base/hash.hpp"
#include "kernel/decode.hpp"

namespace bulkhead::kernel {
namespace {

// Changes a sandbox's assignment, unless the slot has gone to another. Returns what it was.
template <typename Change>
std::optional<std::uint64_t> change_assignment(bh_sandbox *slot, std::uint64_t id, Change change) {
  if (slot == nullptr) {
    return std::nullopt;
  }
  const std::atomic_ref shared(slot->assignment);
  __u64 word = shared.load();
  while (word >> BH_ASSIGNMENT_ID_SHIFT ==
         (id << BH_ASSIGNMENT_ID_SHIFT) >> BH_ASSIGNMENT_ID_SHIFT) {
    if (shared.compare_exchange_weak(word, change(word))) {
      return word;
    }
  }
  return std::nullopt;
}

bool has_flag(bh_sandbox *slot, std::uint64_t flag) {
  return slot != nullptr && (std::atomic_ref(slot->assignment).load() & flag) != 0;
}

} // namespace

Sensor::Sensor(KernelHalf half)
    : half_(std::move(half)), state_(half_.state[0]), stream_(state_, *half_.room->slots()),
      knowledge_(half_.room->tiers("known_paths"), half_.programs->map_fd("grants"), state_) {}

Result<std::unique_ptr<Sensor>> Sensor::start(const SensorOptions &options,
                                              const CompiledPolicy &policy) {
  auto half = start_kernel_half(options, policy);
  if (!half) {
    return fail(half.error());
  }
  return std::unique_ptr<Sensor>(new Sensor(std::move(*half)));
}

std::vector<std::string> Sensor::not_covered() const {
  std::vector<std::string> gaps = limits_of(hook_set());
  if (!half_.programs->module_refusal().empty()) {
    gaps.push_back("with kernel preemption a gate can be skipped (hook " +
                   half_.programs->module_refusal() + ")");
  }
  for (const HookStatus &hook : hooks()) {
    if (!hook.failure.empty()) {
      gaps.push_back(cost_of(hook));
    }
  }
  return gaps;
}

int Sensor::fd() const {
  return half_.programs->map_fd("events");
}

void Sensor::set_dozing(bool dozing) {
  std::atomic_ref(state_.dozing).store(dozing ? 1 : 0);
}

bool Sensor::drain(const RecordSink &sink) {
  const Ring::Messages held = half_.ring->take_held();
  for (const auto &message : held) {
    stream_.look_ahead(message);
  }
  for (const auto &message : held) {
    stream_.accept(message, sink);
  }
  const std::uint64_t began_ns = read_clock_ns();
  const bool emptied = half_.ring->drain([&](auto message) { stream_.accept(message, sink); });
  if (emptied) {
    stream_.catch_up(began_ns, sink);
  }
  provide_room(sink);
  return emptied;
}

void Sensor::provide_room(const RecordSink &sink) {
  const bool ran_out =
      std::atomic_ref(state_.lost[BH_LOST_SLOT]).load() != 0 && half_.room->can_grow();
  needs_adoption_ |= ran_out; // which makes the room that they need
  if (has_failed_to_grow_) {
    return;
  }
  if (const Result<> grown = half_.room->provide_for(stream_.live_sandboxes()); !grown) {
    has_failed_to_grow_ = true;
    report_loss(sink, read_clock_ns(), 1, "additions of room for sandboxes", grown.error().message);
  }
}

// A trampoline skips a program that is already running on that CPU, which preemption can cause.
void Sensor::collect_missed_runs(std::uint64_t now_ns, const RecordSink &sink) {
  const std::uint64_t missed = half_.programs->missed_runs();
  if (missed > missed_runs_) {
    report_loss(sink, now_ns, missed - missed_runs_, "hook runs, by any process of the host",
                "the kernel skipped a hook that was already running on that CPU");
  }
  missed_runs_ = missed;
  last_misses_ns_ = now_ns;
}

void Sensor::collect(std::uint64_t now_ns, const RecordSink &sink) {
  provide_room(sink);
  stream_.collect(now_ns, sink);
  if (now_ns - last_misses_ns_ >= 10 * BH_NS_PER_SECOND) {
    collect_missed_runs(now_ns, sink);
  }
  if (now_ns - last_scan_ns_ < BH_NS_PER_SECOND / 5) {
    return;
  }
  // Linux 7 may preempt a tracepoint's program too, and a task then goes without its label.
  const std::uint64_t missed = half_.programs->missed_entries();
  needs_adoption_ |= std::exchange(missed_entries_, missed) != missed;
  const bool repair = std::atomic_ref(state_.rescans_wanted).exchange(0) != 0;
  if (stream_.take_need_for_restating() || repair || needs_adoption_) {
    last_scan_ns_ = now_ns;
    if (auto scanned = adopt_tasks(half_, !std::exchange(needs_adoption_, false)); !scanned) {
      report_loss(sink, now_ns, 1, "scans for unlabelled tasks", scanned.error().message);
    }
  }
}

void Sensor::relieve_predecessor(const RecordSink &sink) {
  if (const std::optional<Predecessor> old = std::exchange(half_.predecessor, std::nullopt)) {
    drop_earlier_programs(old->pins, half_.programs->options().instance, old->is_replaced);
    if (old->unread != 0) {
      report_loss(sink, read_clock_ns(), old->unread, "kernel messages",
                  "they were queued by an earlier version, whose format is another");
    }
  }
}

void Sensor::switch_policy() {
  if (auto woken = wake_hooks_for(state_.policies[(state_.bank + 1) % 2], half_); !woken) {
    spdlog::error("{}", woken.error().message);
  }
  half_.banks->flip();
  needs_adoption_ = true; // it may select more cgroups
}

void Sensor::assign(std::uint64_t id, std::uint32_t profile_index, bool dismissed, bool unsure) {
  const std::uint64_t bank = state_.bank * BH_ASSIGNMENT_BANK;
  const auto before =
      change_assignment(stream_.slot_of(id), id, [&](std::uint64_t word) -> std::uint64_t {
        // The choice was made for what the sandbox no longer is. Another follows with the news.
        if (stream_.is_behind_on(id)) {
          return (word & BH_ASSIGNMENT_BANK) == bank ? word : bh_left_behind(word);
        }
        return (id << BH_ASSIGNMENT_ID_SHIFT) | (word & BH_ASSIGNMENT_DOOMED) |
               (profile_index & BH_ASSIGNMENT_PROFILE) | (dismissed ? BH_ASSIGNMENT_DISMISSED : 0) |
               (unsure ? BH_ASSIGNMENT_UNSURE : 0) | bank;
      });
  // What already runs inside a supervisor is now to be recognised one by one.
  needs_adoption_ |= dismissed && before && (*before & BH_ASSIGNMENT_DISMISSED) == 0;
}

void Sensor::set_keys(std::uint64_t id, const std::vector<std::uint64_t> &given) {
  const Tiers &map = half_.room->tiers("sandbox_keys");
  std::vector<std::uint64_t> keys;
  for (const std::uint64_t key : given) {
    const std::uint8_t present = 1;
    keys.push_back(bh_mix(key, id));
    // If the map is full the engine still reports the act, as not enforced.
    if (!map.put(keys.back(), &present)) {
      break;
    }
  }
  if (auto old = keys_.extract(id)) {
    std::ranges::reverse(old.mapped());
    for (const std::uint64_t key : old.mapped()) {
      if (std::ranges::find(keys, key) == keys.end()) {
        map.drop(key);
      }
    }
  }
  if (!keys.empty()) {
    keys_.emplace(id, std::move(keys));
  }
}

pb::Totals Sensor::totals(std::uint64_t id) const {
  const bh_sandbox *slot = stream_.slot_of(id);
  return slot == nullptr ? pb::Totals() : decode_totals(slot->totals);
}

std::optional<std::vector<std::uint64_t>> Sensor::have_run() {
  if (!half_.programs->scan("scan_activity", getpid())) {
    return std::nullopt;
  }
  const Slots &slots = *half_.room->slots();
  std::vector<std::uint64_t> ids;
  for (std::uint32_t first = 0; first < slots.size(); first += 64) {
    for (auto word = std::exchange(state_.have_run[first / 64], 0); word != 0; word &= word - 1) {
      ids.push_back(std::atomic_ref(slots[first + std::countr_zero(word)].id).load());
    }
  }
  return ids;
}

std::vector<std::uint64_t> Sensor::doomed() const {
  if (std::atomic_ref(state_.doomed).load() == 0) {
    return {};
  }
  std::vector<std::uint64_t> ids = stream_.ids();
  std::erase_if(
      ids, [&](std::uint64_t id) { return !has_flag(stream_.slot_of(id), BH_ASSIGNMENT_DOOMED); });
  return ids;
}

std::uint64_t Sensor::blocks() const {
  return std::atomic_ref(state_.blocks).load();
}

std::uint64_t Sensor::kills() const {
  return std::atomic_ref(state_.kills).load();
}

bool Sensor::take_lost_moves() {
  return std::atomic_ref(state_.moves_lost).exchange(0) != 0;
}

Result<std::vector<Task>> Sensor::tasks() {
  const auto rows = half_.programs->scan("scan_census");
  if (!rows) {
    return fail(rows.error());
  }
  std::vector<Task> tasks;
  tasks.reserve(rows->size() / sizeof(bh_task));
  for (std::size_t at = 0; at + sizeof(bh_task) <= rows->size(); at += sizeof(bh_task)) {
    bh_task row{};
    std::memcpy(&row, rows->data() + at, sizeof(row));
    tasks.push_back(
        {.sandbox_id = row.sandbox_id,
         .pid = row.process.pid,
         .tid = row.tid,
         .vpid = row.process.vpid,
         .parent_pid = row.parent_pid,
         .start_ns = row.process.start_ns,
         .cpu_ns = row.cpu_ns,
         .written_bytes = row.written_bytes,
         .setup_since_ns = row.setup_since_ns,
         .name = {row.process.name, strnlen(row.process.name, sizeof(row.process.name))}});
  }
  return tasks;
}

std::optional<bh_label> Sensor::label_of(int pidfd) const {
  bh_label label{};
  if (bpf_map_lookup_elem(half_.programs->map_fd("labels"), &pidfd, &label) == 0) {
    return label;
  }
  return errno == ENOENT ? std::optional(bh_label{}) : std::nullopt;
}

std::optional<std::uint64_t> Sensor::sandbox_of(int pidfd) const {
  const auto label = label_of(pidfd);
  return label ? std::optional<std::uint64_t>(label->sandbox_id) : std::nullopt;
}

bool Sensor::is_sandboxed(int pidfd) const {
  const auto label = label_of(pidfd);
  return !label || (label->sandbox_id != 0 &&
                    !has_flag(&(*half_.room->slots())[label->slot], BH_ASSIGNMENT_DISMISSED));
}

bool Sensor::is_alive(std::uint64_t id) const {
  return stream_.slot_of(id) != nullptr;
}

bool Sensor::doom(std::uint64_t id, bool capped) {
  bh_sandbox *slot = stream_.slot_of(id);
  if (slot == nullptr || has_flag(slot, BH_ASSIGNMENT_DOOMED)) {
    return true;
  }
  if (capped &&
      bh_take_kill(&state_, half_.programs->options().kills_per_minute, read_clock_ns()) == 0) {
    return false;
  }
  const auto before =
      change_assignment(slot, id, [](std::uint64_t word) { return word | BH_ASSIGNMENT_DOOMED; });
  if (before && (*before & BH_ASSIGNMENT_DOOMED) == 0) {
    std::atomic_ref(state_.doomed)++;
  }
  return true;
}

} // namespace bulkhead::kernel
