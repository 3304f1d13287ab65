#include "kernel/stream.hpp"

#include <gtest/gtest.h>

#include "kernel/decode.hpp"
#include "kernel/messages.hpp"

namespace bulkhead::kernel {
namespace {

using namespace std::string_literals;

TEST(Decode, KeepsTextsAndEmptyArguments) {
  pb::Record record;
  ASSERT_TRUE(decode(message_of(head_of(BH_MSG_EVENT, BH_WRITE, BH_OP_open),
                                {{BH_T_ARGS, "sh\0\0cut"s}, {BH_T_HOST_PATH, "/etc/\xff\n"}}),
                     record));
  EXPECT_EQ(record.event().host_path(), "/etc/\xff\n");
  const auto &args = record.event().process().args();
  EXPECT_EQ(std::vector<std::string>(args.begin(), args.end()),
            (std::vector<std::string>{"sh", "", "cut"}));
}

TEST(Decode, LeavesOutThePaddingOfATitle) {
  const auto count = [](bh_kind kind, bh_operation operation, std::size_t empty) {
    pb::Record record;
    EXPECT_TRUE(decode(message_of(head_of(BH_MSG_EVENT, kind, operation),
                                  {{BH_T_ARGS, "npm install" + std::string(1 + empty, '\0')}}),
                       record));
    EXPECT_EQ(record.event().process().args(0), "npm install");
    return record.event().process().args_size();
  };
  EXPECT_EQ(count(BH_WRITE, BH_OP_open, 5), 1);
  EXPECT_EQ(count(BH_WRITE, BH_OP_open, 4), 5);
  EXPECT_EQ(count(BH_EXEC, BH_OP_exec, 60), 61);
}

TEST(Decode, RefusesEveryCutOfAMessage) {
  const auto message =
      message_of(head_of(BH_MSG_EVENT, BH_EXEC, BH_OP_exec), {{BH_T_EXE, "/bin/sh"}});
  pb::Record record;
  for (std::size_t size = 0; size < message.size(); size++) {
    EXPECT_FALSE(decode(std::span(message).first(size), record)) << size;
  }
}

class StreamTest : public testing::Test {
protected:
  static constexpr std::uint64_t act = 0xabcd00030f123456;
  static constexpr std::uint64_t key = act & ~BH_REPEAT_COUNT_MASK;

  StreamTest() { slots.add(std::make_shared<bh_sandbox[]>(BH_CHUNK_SLOTS)); }

  void create() {
    slots[1].id = 7;
    stream.accept(message_of(head_of(BH_MSG_SANDBOX, 0, BH_CREATED),
                             {{BH_T_PATH, "/box"}, {BH_T_EXE, "/bin/bwrap"}}),
                  sink);
  }

  void write() {
    bh_event head = head_of(BH_MSG_EVENT, BH_WRITE, BH_OP_open);
    head.act = act;
    stream.accept(message_of(head, {{BH_T_HOST_PATH, "/etc/x"}}), sink);
  }

  void lose_end(std::uint64_t time_ns) {
    slots[1].id = 0;
    slots[1].lost_end_id = 7;
    state.lost_end_ns = slots[1].lost_end_ns = time_ns;
  }

  bh_state state{};
  Slots slots;
  Stream stream{state, slots};
  std::vector<pb::Record> records;
  RecordSink sink = [this](pb::Record &record) { records.push_back(record); };
};

TEST_F(StreamTest, AnEndKeepsTheDescription) {
  create();
  stream.accept(message_of(head_of(BH_MSG_SANDBOX, 0, BH_ENDED)), sink);
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(records[1].sandbox().cgroup(), "/box");
  EXPECT_EQ(records[1].sandbox().creator(), "/bin/bwrap");
  EXPECT_EQ(stream.slot_of(7), nullptr);
}

TEST_F(StreamTest, RepeatsComeBackOnce) {
  create();
  write();
  slots[1].repeats[3] = key + 41;
  stream.collect(200, sink);
  stream.collect(300, sink);
  ASSERT_EQ(records.size(), 3U);
  EXPECT_EQ(records[2].event().repeats(), 41U);
  EXPECT_EQ(records[2].event().host_path(), "/etc/x");
  EXPECT_EQ(slots[1].repeats[3], 0U);
}

TEST_F(StreamTest, RepeatsOfAnEventStillInTheRingStayInTheKernel) {
  create();
  write();
  slots[1].repeats[3] = key + (1ULL << 60) + 5;
  stream.collect(200, sink);
  EXPECT_EQ(records.size(), 2U);
  EXPECT_NE(slots[1].repeats[3], 0U);
}

TEST_F(StreamTest, LostEventsAreChargedToTheirSandbox) {
  create();
  slots[1].lost[BH_MOUNT] = 9;
  state.events_lost = 9;
  stream.collect(200, sink);
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(records[1].loss().count(), 9U);
  EXPECT_EQ(records[1].loss().what(), "mount events");
  EXPECT_EQ(records[1].loss().sandbox_id(), 7U);
}

TEST_F(StreamTest, ASandboxWhoseStartAndEndWereLostStillHasBoth) {
  lose_end(150);
  write();
  stream.catch_up(200, sink);
  ASSERT_EQ(records.size(), 3U);
  EXPECT_EQ(records[0].sandbox().id(), 7U);
  EXPECT_TRUE(records[0].sandbox().has_kernel_profile());
  EXPECT_TRUE(records[1].has_event());
  EXPECT_EQ(records[2].sandbox().change(), pb::Sandbox::ENDED);
  EXPECT_TRUE(stream.take_need_for_restating());
}

TEST_F(StreamTest, ALostEndComesAfterItsEventsAndBeforeALaterStart) {
  create();
  lose_end(150);
  stream.catch_up(120, sink);
  write();
  bh_event later = head_of(BH_MSG_SANDBOX, 0, BH_CREATED);
  later.sandbox_id = 8;
  later.slot = 0;
  later.time_ns = 160;
  stream.accept(message_of(later), sink);
  ASSERT_EQ(records.size(), 4U);
  EXPECT_TRUE(records[1].has_event());
  EXPECT_EQ(records[2].sandbox().change(), pb::Sandbox::ENDED);
  EXPECT_EQ(records[2].time_ns(), 150U);
  EXPECT_EQ(records[3].sandbox().id(), 8U);
}

TEST_F(StreamTest, KillsOfSandboxesNeverHeardOfAreCounted) {
  slots[0].lost[BH_LOST_KILLS] = 2;
  slots[1].lost[BH_LOST_KILLS] = 3;
  state.events_lost = 5;
  stream.collect(200, sink);
  ASSERT_EQ(records.size(), 1U);
  EXPECT_EQ(records[0].loss().what(), "alerts of kills");
  EXPECT_EQ(records[0].loss().count(), 5U);
}

TEST_F(StreamTest, ASandboxDoesNotTakeTheIdentityOfItsSlotsNextUser) {
  slots[1].id = 9;
  slots[1].identity.cgroup_id = 99;
  write();
  EXPECT_EQ(records[0].sandbox().cgroup_id(), 0U);
}

TEST_F(StreamTest, AnEventOfTheOtherBankIsOfTheEarlierPolicy) {
  create();
  bh_event head = head_of(BH_MSG_EVENT, BH_WRITE, BH_OP_open);
  head.profile = 1;
  stream.accept(message_of(head), sink);
  state.bank = 1;
  stream.accept(message_of(head), sink);
  EXPECT_FALSE(records[1].event().earlier_policy());
  EXPECT_TRUE(records[2].event().earlier_policy());
}

TEST_F(StreamTest, AfterARestartAnEventIsPrecededByTheLaterDescription) {
  stream.look_ahead(message_of(head_of(BH_MSG_SANDBOX, 0, BH_UPDATED),
                               {{BH_T_PATH, "/box"}, {BH_T_EXE, "/bin/sh"}}));
  write();
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(records[0].sandbox().change(), pb::Sandbox::CREATED);
  EXPECT_EQ(records[0].sandbox().cgroup(), "/box");
}

} // namespace
} // namespace bulkhead::kernel
