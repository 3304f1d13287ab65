#include "support.hpp"

namespace bulkhead::trace {
namespace {

using namespace made_up;

class ReadingAhead : public TraceTest {
protected:
  ReadingAhead() {
    record();
    live.start();
    live.launch(1, "one");
    for (std::uint32_t turn = 0; turn < 4000; ++turn) {
      const std::string name = std::to_string(bh_mix(BH_HASH_SEED, turn));
      live.feed(exec(1, {"/usr/bin/cc", name, std::string(turn % 900 == 0 ? 150'000 : 1, 'x')},
                     100 + turn));
      live.feed(host_write(1, (turn % 100 == 0 ? "/etc/" : "/srv/work/") + name));
      if (turn % 200 == 0) {
        live.tick();
      }
    }
    live.stop();
    whole = contents_of(path);
  }

  std::string whole;
};

TEST_F(ReadingAhead, ChangesNothingOfAWholeCutOrDamagedTrace) {
  std::string damaged = whole;
  damaged.replace(whole.size() / 2, 40, 40, 'x');
  for (const std::string &bytes :
       {whole, whole + whole, damaged, whole.substr(0, whole.size() - 500)}) {
    const Replayed plain = replayed(bytes);
    const Replayed ahead = replayed(bytes, {.reads_ahead = true});
    EXPECT_GE(plain.alerts.size(), 30U);
    EXPECT_EQ(ahead.alerts, plain.alerts);
    EXPECT_EQ(ahead.status, plain.status);
    EXPECT_EQ(ahead.withheld, plain.withheld);
    EXPECT_TRUE(std::ranges::equal(ahead.records, plain.records, {}, &pb::Record::SerializeAsString,
                                   &pb::Record::SerializeAsString));
  }
  EXPECT_GT(whole.size(), 64U << 10) << "a smaller trace is not read ahead";
}

TEST_F(ReadingAhead, CanBeGivenUpEarly) {
  const auto reader = must(Reader::from_memory(whole));
  {
    ReadAhead steps(*reader, true);
    EXPECT_NE(steps.next().record, nullptr);
  }
  EXPECT_LT(reader->integrity().bytes, whole.size());
}

} // namespace
} // namespace bulkhead::trace
