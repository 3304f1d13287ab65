// Makes a whole stream of records from the kernel half's messages and counters: each sandbox is
// described before its events, repeats come back as records, and whatever was dropped as a Loss.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "abi/wire.h"
#include "kernel/outcomes.hpp"
#include "kernel/slots.hpp"
#include "schema/record.pb.h"

namespace bulkhead::kernel {

class Stream {
public:
  Stream(bh_state &state, const Slots &slots) : state_(state), slots_(slots) {}

  // Remembers a sandbox's description from a message that is not yet due. After a restart, events
  // wait in the ring from before their sandbox was described again.
  void look_ahead(std::span<const std::byte> message);
  void accept(std::span<const std::byte> message, const RecordSink &sink);

  // Every message from before this time has been accepted.
  void catch_up(std::uint64_t time_ns, const RecordSink &sink);
  [[nodiscard]] std::uint64_t caught_up_ns() const { return latest_ns_; }

  // Takes the repeats and losses that the kernel has counted since the last call.
  void collect(std::uint64_t now_ns, const RecordSink &sink);
  // At a stop: the events that still wait for something.
  void flush(const RecordSink &sink) { outcomes_.release_overdue(UINT64_MAX, sink); }
  // True once for each time that a description was lost.
  bool take_need_for_restating() { return std::exchange(needs_restating_, false); }

  // Null once the sandbox has ended in the kernel.
  [[nodiscard]] bh_sandbox *slot_of(std::uint64_t id) const;
  // Whether it has turned out to be a container, and the record of that is still to come.
  [[nodiscard]] bool is_behind_on(std::uint64_t id) const;
  [[nodiscard]] std::vector<std::uint64_t> ids() const;
  [[nodiscard]] std::size_t live_sandboxes() const { return known_.size(); }
  std::vector<bh_notice> take_notices() { return std::exchange(notices_, {}); }

private:
  struct Reported {
    std::uint64_t key = 0;
    std::vector<std::byte> message;
  };
  // For each of the kernel's repeat slots, the act in it and the one before.
  struct RecentActs {
    std::array<std::array<Reported, 2>, BH_REPEAT_SLOTS> acts;
    int idle_collections = 0;
  };
  struct Known {
    std::uint32_t slot = 0;
    pb::Sandbox state;
  };

  bool decode_message(std::span<const std::byte> message);
  void accept_sandbox(const bh_event &head, const RecordSink &sink);
  void introduce(const bh_event &head, const RecordSink &sink);
  void end_sandbox(std::uint64_t id, pb::Record &record, const RecordSink &sink);
  void report_repeats(std::uint64_t id, std::uint64_t word, std::uint64_t now_ns,
                      const RecordSink &sink);
  void collect_repeats(std::uint64_t now_ns, const RecordSink &sink);
  void collect_lost_events(std::uint64_t id, std::uint32_t slot, std::uint64_t now_ns,
                           const RecordSink &sink);
  void collect_all_lost_events(std::uint64_t now_ns, const RecordSink &sink);
  void collect_inherited_repeats(std::uint64_t now_ns, const RecordSink &sink);

  bh_state &state_;
  const Slots &slots_;
  pb::Record record_;
  Outcomes outcomes_;
  std::vector<bh_notice> notices_;
  std::unordered_map<std::uint64_t, Known> known_;
  std::unordered_map<std::uint64_t, pb::Sandbox> foreseen_;
  std::unordered_map<std::uint64_t, RecentActs> recent_;
  std::uint64_t latest_ns_ = 0;
  std::uint64_t settled_end_ns_ = 0; // the latest lost end that needs no more looking into
  bool needs_restating_ = false;
  bool has_collected_ = false;
};

void report_loss(const RecordSink &sink, std::uint64_t now_ns, std::uint64_t count,
                 const std::string &what, const std::string &cause, std::uint64_t sandbox_id = 0);

} // namespace bulkhead::kernel
