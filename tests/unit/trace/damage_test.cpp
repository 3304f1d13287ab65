#include "support.hpp"
#include "trace/block_writer.hpp"

namespace bulkhead::trace {
namespace {

using namespace made_up;

constexpr const char *strict_policy = R"(
version: 1
sandboxes:
  - {name: jobs, match: {cgroup: /jobs/*}, allow: {write: [/srv/work]}}
)";

constexpr const char *lenient_policy = R"(
version: 1
sandboxes:
  - {name: jobs, match: {cgroup: /jobs/*}, allow: {write: [/srv]}}
rules:
  - {id: local.three, title: Three, severity: low, on: exec, threshold: {count: 3, within: 10s},
     match: {process.executable: /usr/bin/id}}
)";

// The plain build tries every byte. Under the sanitizers that takes minutes.
constexpr std::size_t stride_bytes = BULKHEAD_SANITIZED != 0 ? 11 : 1;

struct Extent {
  std::size_t offset;
  std::size_t size_bytes;
};

std::vector<Extent> blocks_in(std::string_view bytes) {
  std::vector<Extent> blocks;
  for (std::size_t at = file_header_bytes; at < bytes.size(); at += blocks.back().size_bytes) {
    blocks.push_back(
        {at, block_header_bytes + decode_block_header(bytes.substr(at))->stored_bytes});
  }
  return blocks;
}

std::vector<std::string> serialised_records(std::string_view bytes, Integrity &integrity) {
  std::vector<std::string> records;
  if (const auto reader = Reader::from_memory(bytes)) {
    while (const pb::Record *record = (*reader)->next()) {
      records.push_back(record->SerializeAsString());
    }
    integrity = (*reader)->integrity();
  } else {
    integrity.damaged_places = 1;
  }
  return records;
}

std::string trace_of_payload(const std::string &payload) {
  BlockWriter writer;
  std::string bytes;
  writer.append_block(bytes, Packer().pack(payload));
  writer.append_end(bytes);
  return bytes;
}

// Each block holds something whose loss would mislead the engine about what follows.
class Damaged : public TraceTest {
protected:
  Damaged() {
    record();
    live.start(strict_policy);
    live.launch(1, "one");
    live.tick();
    live.feed(host_write(1, "/srv/cache/early"));
    live.tick();
    live.feed(policy_record(lenient_policy));
    live.feed(sensor(pb::Sensor::RELOADED));
    for (std::uint32_t turn = 0; turn < 4; ++turn) {
      live.feed(host_write(1, "/etc/repeated"));
      live.feed(host_write(1, "/srv/cache/allowed-since-the-reload"));
      live.feed(exec(1, {"/usr/bin/id"}, 200 + turn));
      live.tick();
    }
    live.set_clock(5'000'000'000);
    live.launch(2, "two");
    live.tick();
    live.feed(host_write(2, "/etc/last"));
    live.tick(2);
    live.stop();
    whole = contents_of(path);
  }

  void expect_no_new_alert(const Replayed &trace, const std::string &how) const {
    EXPECT_EQ(trace.status, Status::damaged) << how;
    for (const Finding &alert : trace.alerts) {
      EXPECT_TRUE(holds(live.alerts, alert)) << how << ": " << alert.text("message");
    }
  }

  std::string whole;
};

TEST_F(Damaged, TheWholeTraceGivesTheLiveAlerts) {
  const Replayed trace = replayed(whole);
  EXPECT_EQ(trace.status, Status::done);
  EXPECT_EQ(trace.alerts, live.alerts);
  EXPECT_GE(live.alerts.size(), 5U);
}

// The engine is a function of its records, so these two need not run it for each byte.
TEST_F(Damaged, ACutAtAnyByteGivesAStartOfTheRecords) {
  Integrity integrity;
  const std::vector<std::string> all = serialised_records(whole, integrity);
  for (std::size_t size = 0; size < whole.size(); size += stride_bytes) {
    const auto some = serialised_records(std::string_view(whole).substr(0, size), integrity);
    ASSERT_EQ(integrity.damaged_places, 1U) << size;
    ASSERT_TRUE(some.size() <= all.size() && std::equal(some.begin(), some.end(), all.begin()))
        << size;
  }
}

TEST_F(Damaged, AnyOneWrongByteIsLocatedAndCorrected) {
  Integrity integrity;
  const std::vector<std::string> all = serialised_records(whole, integrity);
  for (std::size_t at = 0; at < whole.size(); at += stride_bytes) {
    std::string bytes = whole;
    bytes[at] = static_cast<char>(static_cast<unsigned char>(bytes[at]) ^ (at % 255 + 1));
    const auto some = serialised_records(bytes, integrity);
    ASSERT_EQ(integrity.damaged_places, 1U) << at;
    ASSERT_TRUE(some == all || (some.empty() && at < file_header_bytes)) << at;
    ASSERT_TRUE(at < file_header_bytes || integrity.damage[0].offset == at) << at;
  }
}

TEST_F(Damaged, ACutClosesNoFold) {
  for (const Extent &block : blocks_in(whole)) {
    expect_no_new_alert(replayed(whole.substr(0, block.offset)),
                        "cut at " + std::to_string(block.offset));
  }
}

TEST_F(Damaged, ALostBlockInventsNoAlertAndCostsNoLaterOne) {
  const auto last = std::ranges::find(live.alerts, 2U, &Finding::sandbox_id);
  const std::vector<Extent> blocks = blocks_in(whole);
  std::size_t last_alert_lost = 0;
  std::uint64_t withheld = 0;
  for (const Extent &block : blocks) {
    const std::string at = std::to_string(block.offset);
    const Replayed zeroed = replayed(
        std::string(whole).replace(block.offset, block.size_bytes, block.size_bytes, '\0'));
    expect_no_new_alert(zeroed, "zeroed at " + at);
    ASSERT_EQ(zeroed.integrity.damage.size(), 1U) << at;
    EXPECT_EQ(zeroed.integrity.damage[0].offset, block.offset);
    EXPECT_EQ(zeroed.integrity.damage[0].size_bytes, block.size_bytes);
    last_alert_lost += holds(zeroed.alerts, *last) ? 0 : 1;
    withheld += zeroed.withheld;
    expect_no_new_alert(replayed(std::string(whole).erase(block.offset, block.size_bytes)),
                        "removed at " + at);
  }
  EXPECT_EQ(last_alert_lost, 1U) << "only the loss of its own block may cost it";
  EXPECT_GT(withheld, 0U) << "this trace no longer tempts the engine into a false alert";
}

TEST_F(Damaged, AHoleIsReportedAtItsTrueSize) {
  const std::vector<Extent> blocks = blocks_in(whole);
  const std::size_t from = blocks[6].offset + block_header_bytes + 9;
  const std::size_t size = blocks[9].offset + 9 - from;
  const Integrity hole = replayed(std::string(whole).replace(from, size, size, '\0')).integrity;
  ASSERT_EQ(hole.damage.size(), 1U);
  EXPECT_EQ(hole.damage[0].offset, blocks[6].offset);
  EXPECT_EQ(hole.damage[0].size_bytes, blocks[10].offset - blocks[6].offset);
  EXPECT_TRUE(hole.damage[0].what.ends_with("4 blocks are lost"));
  EXPECT_EQ(replayed(whole.substr(0, from)).integrity.damage.at(0).size_bytes,
            from - blocks[6].offset);
}

TEST_F(Damaged, ARepeatedBlockIsNotCountedTwice) {
  const Extent block = blocks_in(whole)[8];
  const Replayed trace =
      replayed(std::string(whole).insert(block.offset, whole, block.offset, block.size_bytes));
  EXPECT_EQ(trace.status, Status::damaged);
  EXPECT_EQ(trace.alerts, live.alerts);
}

TEST_F(Damaged, BytesMissingFromABlockCostOnlyThatBlock) {
  const std::vector<Extent> blocks = blocks_in(whole);
  const Replayed trace =
      replayed(std::string(whole).erase(blocks[8].offset + block_header_bytes + 5, 20));
  expect_no_new_alert(trace, "shortened");
  EXPECT_EQ(trace.integrity.blocks, blocks.size() - 3);
}

TEST_F(Damaged, ABlockOfAnotherFileIsNotTakenForOneOfItsOwn) {
  std::string payload;
  append_entry(payload, Entry::record, exec(1, {"forged"}, 7).SerializeAsString());
  BlockWriter other;
  std::string forged;
  for (int i = 0; i < 30; ++i) {
    other.append_block(forged, Packer().pack(payload));
  }
  const Replayed trace =
      replayed(std::string(whole).insert(blocks_in(whole)[8].offset, forged, file_header_bytes));
  EXPECT_EQ(count_with_argument(trace, "forged"), 0U);
  EXPECT_EQ(trace.alerts, live.alerts);
}

TEST(TraceFormat, OtherFilesAndNewerVersionsAreRefused) {
  for (const std::string_view bytes : {"", "{\"json\": true, \"long\": \"enough\"}\n"}) {
    const auto reader = Reader::from_memory(bytes);
    ASSERT_FALSE(reader);
    EXPECT_EQ(reader.error().status, Status::failed);
    EXPECT_NE(reader.error().message.find("not a Bulkhead trace"), std::string::npos);
  }
  std::string newer = encode_file_header();
  ++newer[file_magic.size()];
  const auto reader = Reader::from_memory(newer);
  ASSERT_FALSE(reader);
  EXPECT_EQ(reader.error().status, Status::failed);
  EXPECT_NE(reader.error().message.find("newer"), std::string::npos);
}

TEST(TraceFormat, UnknownRecordsAreSkippedAndCounted) {
  std::string payload;
  append_entry(payload, Entry::record, exec(1, {"earlier"}, 6).SerializeAsString());
  append_entry(payload, Entry::record, "\x08\x01\x9a\x06\x01x"); // a body in field 99
  append_entry(payload, Entry{9}, "a new kind of entry");
  append_entry(payload, Entry::record, exec(1, {"known"}, 7).SerializeAsString());
  const Replayed trace = replayed(trace_of_payload(payload));
  EXPECT_EQ(trace.status, Status::done);
  EXPECT_EQ(trace.integrity.unknown_records, 2U);
  EXPECT_EQ(count_with_argument(trace, "known"), 1U);
}

TEST(TraceFormat, NothingOfOneRecordShowsInTheNext) {
  pb::Record bare;
  bare.mutable_event()->set_kind(BH_EXIT);
  pb::Record full = exec(1, {"/usr/bin/a-name-too-long-for-a-short-string", "x"}, 7);
  full.set_time_ns(5);
  full.mutable_event()->mutable_target()->set_pid(3);
  std::vector<std::string> written;
  std::string payload;
  for (const pb::Record &record :
       {full, host_write(2, "/a"), bare, full, sensor(pb::Sensor::STOPPED), full}) {
    append_entry(payload, Entry::record, written.emplace_back(record.SerializeAsString()));
  }
  Integrity integrity;
  EXPECT_EQ(serialised_records(trace_of_payload(payload), integrity), written);
}

TEST(TraceFormat, ABlockOverTheLimitIsRefusedUnpacked) {
  const Replayed trace = replayed(trace_of_payload(std::string(max_block_bytes + 1, 'x')));
  ASSERT_EQ(trace.integrity.damage.size(), 1U);
  EXPECT_NE(trace.integrity.damage[0].what.find("limit of 32 MiB"), std::string::npos);
}

TEST(TraceFormat, ABlockLargerThanItSaysIsRefused) {
  Packed packed = Packer().pack(std::string(max_block_bytes + 1, 'x'));
  packed.raw_bytes = 100;
  BlockWriter writer;
  std::string bytes;
  writer.append_block(bytes, packed);
  EXPECT_NE(replayed(bytes).integrity.damage.at(0).what.find("stated size"), std::string::npos);
}

} // namespace
} // namespace bulkhead::trace
