#include "fake_host.hpp"

namespace bulkhead::host {
namespace {

class UsageTest : public FakeHost {
protected:
  void add_process(std::uint32_t pid, std::uint64_t resident_kib = 100) {
    tasks.push_back({.sandbox_id = 1,
                     .pid = pid,
                     .tid = pid,
                     .parent_pid = 10,
                     .cpu_ns = 5,
                     .written_bytes = 7,
                     .name = "job"});
    put("/proc/" + std::to_string(pid) + "/status",
        "Name:\tRssAnon: 9\nRssAnon:\t" + std::to_string(resident_kib) + " kB\nRssShmem:\t0 kB\n");
  }

  void begin(bh_sandbox_kind kind = BH_CGROUP_SANDBOX) {
    box = sandbox(1, kind, "/job");
    start(box, profile);
  }

  pb::Usage next_sample() {
    exited.set_cpu_ns(exited.cpu_ns() + ran_ns_);
    ran_ns_ = 1;
    const std::vector<pb::Record> records = after(second_ns);
    EXPECT_EQ(records.size(), 1);
    return records.empty() ? pb::Usage() : records[0].usage();
  }

  void put_stall(const std::string &path, std::uint64_t total_us) {
    put(path, "some avg10=0.00 total=" + std::to_string(total_us) + "\nfull avg10=0.00 total=1\n");
  }

  policy::Profile profile;
  pb::Sandbox box;

private:
  std::uint64_t ran_ns_ = 0; // between samples
};

TEST_F(UsageTest, NothingIsReadForAProfileWithoutASampledBudget) {
  profile.budget.lifetime_ns = second_ns;
  add_process(10);
  begin();
  for (int second = 0; second < 20; second++) {
    EXPECT_TRUE(after(second_ns).empty());
  }
  EXPECT_EQ(censuses, 0);
}

TEST_F(UsageTest, ControllersGiveTheFiguresOnceASecond) {
  profile.budget.tasks = 5;
  add_process(10);
  exited.set_written_bytes(100);
  put("/cgroup/job/pids.current", "3\n");
  put("/cgroup/job/memory.current", "9000\n");
  put("/cgroup/job/memory.stat", "anon 1\ninactive_file 2000\nactive_file 1000\n");
  put("/cgroup/job/cpu.stat", "usage_usec 12\n");
  begin();
  const pb::Usage usage = next_sample();
  EXPECT_EQ(usage.tasks(), 3);
  EXPECT_EQ(usage.memory_bytes(), 6000);
  EXPECT_EQ(usage.cpu_ns(), 12000);
  EXPECT_EQ(usage.written_bytes(), 107);
  EXPECT_FALSE(usage.has_open_files());
  EXPECT_EQ(usage.top(0).process().name(), "job");
  EXPECT_TRUE(after(250 * millisecond_ns).empty());
  end(box);
  EXPECT_TRUE(after(second_ns).empty());
}

TEST_F(UsageTest, ASandboxThatDoesNotRunIsNotSampledUntilItDoes) {
  profile.budget.tasks = 5;
  add_process(10);
  begin();
  const auto samples_in_20_seconds = [this] {
    std::size_t count = 0;
    for (int second = 0; second < 20; second++) {
      count += after(second_ns).size();
    }
    return count;
  };
  EXPECT_EQ(samples_in_20_seconds(), 1);
  tasks[0].cpu_ns++;
  EXPECT_EQ(samples_in_20_seconds(), 7);
  observer().assign(1, std::make_shared<policy::Profile>(profile));
  EXPECT_EQ(samples_in_20_seconds(), 1);
}

TEST_F(UsageTest, NoCensusIsTakenWhileNothingRunsInTheSandboxesBranch) {
  profile.budget.tasks = 5;
  add_process(10);
  put("/cgroup/job/cpu.stat", "usage_usec 12\n");
  begin();
  for (int second = 0; second < 20; second++) {
    after(second_ns);
  }
  EXPECT_EQ(censuses, 2);
  tasks[0].cpu_ns++;
  put("/cgroup/job/cpu.stat", "usage_usec 13\n");
  EXPECT_EQ(after(second_ns).size(), 1);
}

TEST_F(UsageTest, NoCensusIsTakenForABusyNeighbour) {
  profile.budget.tasks = 5;
  add_process(10);
  have_run = {99};
  begin();
  for (int second = 0; second < 20; second++) {
    put("/cgroup/job/cpu.stat", "usage_usec " + std::to_string(second) + "\n");
    after(second_ns);
  }
  EXPECT_EQ(censuses, 2);
  tasks[0].cpu_ns++;
  have_run = {1, 99};
  put("/cgroup/job/cpu.stat", "usage_usec 100\n");
  EXPECT_EQ(after(second_ns).size(), 1);
}

TEST_F(UsageTest, ANamespaceSandboxIsNotChargedForItsLoginsCgroup) {
  profile.budget.tasks = 5;
  profile.budget.pressure = {.cpu = 0.5, .memory = {}, .io = {}};
  add_process(10);
  add_process(11, 50);
  put("/cgroup/job/pids.current", "300\n");
  put("/cgroup/job/cpu.stat", "usage_usec 12\n");
  begin(BH_NAMESPACE_SANDBOX);
  const pb::Usage usage = next_sample();
  EXPECT_EQ(usage.tasks(), 2);
  EXPECT_EQ(usage.cpu_ns(), 10);
  EXPECT_EQ(usage.memory_bytes(), 150 * 1024);
  EXPECT_FALSE(usage.has_cpu());
}

TEST_F(UsageTest, SharedPagesAreDividedBeforeABudgetIsCalledExceeded) {
  profile.budget.memory_bytes = 150 * 1024;
  for (const std::uint32_t pid : {10, 11}) {
    add_process(pid);
    put("/proc/" + std::to_string(pid) + "/smaps_rollup", "\nPss_Anon: 55 kB\nPss_Shmem: 0 kB\n");
  }
  begin();
  EXPECT_EQ(next_sample().memory_bytes(), 110 * 1024);
}

TEST_F(UsageTest, AReplacedCgroupAndVanishedProcessesGiveNoFigures) {
  profile.budget.open_files = profile.budget.connections = 5;
  tasks.push_back({.sandbox_id = 1, .pid = 10, .tid = 10, .name = "gone"});
  begin();
  std::filesystem::rename(top + "/cgroup/job", top + "/cgroup/old");
  put("/cgroup/job/cpu.stat", "usage_usec 999\n");
  put("/cgroup/job/pids.current", "999\n");
  const pb::Usage usage = next_sample();
  EXPECT_EQ(usage.tasks(), 1);
  EXPECT_FALSE(usage.has_cpu_ns() || usage.has_memory_bytes() || usage.has_open_files() ||
               usage.has_connections());
}

TEST_F(UsageTest, ARefusedForkCountsAsOneTaskAboveTheCgroupsLimit) {
  profile.budget.tasks = 8;
  add_process(10);
  put("/cgroup/job/pids.current", "8\n");
  put("/cgroup/job/pids.max", "8\n");
  put("/cgroup/job/pids.events", "max 40\n");
  begin();
  EXPECT_EQ(next_sample().tasks(), 8);
  put("/cgroup/job/pids.events", "max 41\n");
  EXPECT_EQ(next_sample().tasks(), 9);
  EXPECT_EQ(next_sample().tasks(), 8);
}

TEST_F(UsageTest, ConnectionsAreDistinctConnectedSockets) {
  profile.budget.open_files = profile.budget.connections = 5;
  for (const std::uint32_t pid : {10, 11}) {
    const std::string folder = "/proc/" + std::to_string(pid);
    add_process(pid);
    link(folder + "/ns/net", "net:[1]");
    link(folder + "/fd/0", "/dev/null");
    link(folder + "/fd/3", "socket:[71]");
    link(folder + "/fd/4", "socket:[72]");
    link(folder + "/fd/5", "socket:[73]");
    put(folder + "/net/tcp", "0: A:1 B:2 01 0:0 0:0 0 0 0 71 1\n1: A:1 0:0 0A 0:0 0:0 0 0 0 72 1\n"
                             "2: A:1 B:3 01 0:0 0:0 0 0 0 99 1\n");
    put(folder + "/net/unix", "0: 3 0 0 0001 03 73 /run/x\n");
  }
  begin();
  const pb::Usage usage = next_sample();
  EXPECT_EQ(usage.open_files(), 8);
  EXPECT_EQ(usage.connections(), 2);
}

TEST_F(UsageTest, PressureIsSampledOnlyWhileTheHostStalls) {
  profile.budget.pressure = {.cpu = 0.6, .memory = {}, .io = {}};
  add_process(10);
  put_stall("/proc/pressure/cpu", 0);
  put_stall("/cgroup/job/cpu.pressure", 44);
  put("/cgroup/cpu.stat", "usage_usec 100\n");
  put("/cgroup/job/cpu.stat", "usage_usec 90\nnr_throttled 2\n");
  begin();
  EXPECT_TRUE(after(second_ns).empty());
  put_stall("/proc/pressure/cpu", 100'000);
  EXPECT_TRUE(after(second_ns).empty());
  put_stall("/proc/pressure/cpu", 900'000);
  const pb::Usage::Pressure cpu = next_sample().cpu();
  EXPECT_EQ(cpu.own_stall_us(), 44);
  EXPECT_EQ(cpu.host_stall_us(), 900'000);
  EXPECT_EQ(cpu.own_use(), 90'000);
  EXPECT_EQ(cpu.host_use(), 100'000);
  EXPECT_EQ(cpu.limit_hits(), 2);
  EXPECT_FALSE(cpu.use_estimated());
  EXPECT_TRUE(after(10 * second_ns).empty());
}

TEST_F(UsageTest, WithoutPsiOrAControllerFiguresAreAbsentOrMarkedAsEstimates) {
  profile.budget.tasks = 5;
  profile.budget.pressure = {.cpu = {}, .memory = 0.4, .io = {}};
  add_process(10);
  put("/proc/meminfo", "MemTotal: 900 kB\nMemFree: 400 kB\n");
  begin();
  put("/cgroup/job/cgroup.procs", "10\n");
  const pb::Usage::Pressure memory = next_sample().memory();
  EXPECT_FALSE(memory.has_own_stall_us() || memory.has_host_stall_us() || memory.has_limit_hits());
  EXPECT_TRUE(memory.use_estimated());
  EXPECT_EQ(memory.own_use(), 100 * 1024);
  EXPECT_EQ(memory.host_use(), 500 * 1024);
}

TEST_F(UsageTest, RunningAtItsOwnIoLimitCountsAsAHit) {
  profile.budget.tasks = 5;
  profile.budget.pressure = {.cpu = {}, .memory = {}, .io = 0.4};
  add_process(10);
  put("/cgroup/job/io.max", "8:0 rbps=max wbps=1000 riops=max wiops=max\n");
  begin();
  for (const auto &[written, hits] : {std::pair(0, 0), {100, 0}, {90'000, 1}}) {
    put("/cgroup/job/io.stat", "8:0 rbytes=0 wbytes=" + std::to_string(written) + " rios=0\n");
    EXPECT_EQ(next_sample().io().limit_hits(), hits);
  }
}

TEST_F(UsageTest, AForkStormIsCountedBeforeTheResponseEndsIt) {
  for (std::uint32_t pid = 10; pid < 60; pid++) {
    add_process(pid);
  }
  begin();
  pb::Event storm;
  storm.set_sandbox_id(1);
  storm.set_kind(BH_FORK);
  observer().observe(storm);
  ASSERT_EQ(storm.top_size(), 1);
  EXPECT_EQ(storm.top(0).process().pid(), 10);
  EXPECT_GE(storm.top(0).tasks(), 50);
}

TEST_F(UsageTest, ALongSetUpIsSampled) {
  add_process(10);
  tasks[0].setup_since_ns = now_ns;
  begin();
  EXPECT_TRUE(after(0).empty());
  EXPECT_TRUE(after(29 * second_ns).empty());
  EXPECT_EQ(after(3 * second_ns).at(0).usage().setup_since_ns(), tasks[0].setup_since_ns);
}

TEST_F(UsageTest, ASnapshotHoldsProcessesDescriptorsAndMountsButNoSecret) {
  add_process(10);
  tasks.push_back({.sandbox_id = 2, .pid = 20, .tid = 20, .name = "neighbour"});
  put("/proc/10/cmdline", std::string("job\0--password=hunter2\0", 23));
  put("/proc/10/mountinfo", "1 0 0:1 / / rw - tmpfs x rw\n");
  link("/proc/10/cwd", "/work");
  link("/proc/10/fd/3", "/work/log");
  observer().snapshot(1, {});
  const pb::Snapshot snapshot = after(0).at(0).snapshot();
  ASSERT_EQ(snapshot.members_size(), 1);
  EXPECT_EQ(snapshot.members(0).working_directory(), "/work");
  EXPECT_EQ(snapshot.members(0).descriptors(0).target(), "/work/log");
  EXPECT_EQ(snapshot.members(0).process().args(1), "--password=[REDACTED]");
  EXPECT_EQ(snapshot.mounts_size(), 1);
  EXPECT_FALSE(snapshot.truncated() || snapshot.members(0).process().args_cut());
}

TEST_F(UsageTest, ASnapshotMarksACutCommandLineAndComesBeforeItsSequel) {
  add_process(10);
  put("/proc/10/cmdline", std::string(3000, 'x'));
  pb::Record response;
  response.mutable_response();
  observer().snapshot(1, response);
  const std::vector<pb::Record> records = after(0);
  ASSERT_EQ(records.size(), 2);
  EXPECT_TRUE(records[0].snapshot().members(0).process().args_cut());
  EXPECT_TRUE(records[1].has_response());
}

} // namespace
} // namespace bulkhead::host
