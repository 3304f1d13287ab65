#include "engine/run.hpp"

namespace bulkhead::engine::testing {
namespace {

// Seconds in which the scope stalls 80% of the time, and the sandbox has `share` percent of the
// use.
void press(MadeUpRun &run, int seconds, int share,
           const std::function<void(pb::Usage::Pressure &, int)> &change = {}) {
  for (int second = 0; second <= seconds; ++second) {
    pb::Usage usage;
    pb::Usage::Pressure &cpu = *usage.mutable_cpu();
    cpu.set_own_stall_us(second * 800'000ULL);
    cpu.set_host_stall_us(second * 800'000ULL);
    cpu.set_own_use(second * static_cast<std::uint64_t>(share));
    cpu.set_host_use(second * 100ULL);
    if (change) {
      change(cpu, second);
    }
    run.sample(usage);
    run.wait(1);
  }
}

std::string pressure_policy() {
  return jobs_with("budget: {pressure: {cpu: 60%, for: 3s}}, respond: {budget: kill}");
}

TEST(Budgets, EachFigureAlertsOnlyAboveItsLimit) {
  MadeUpRun run(jobs_with(
      "budget: {tasks: 10, memory: 10, open_files: 10, connections: 10, disk_write: 10}"));
  run.start(1);
  run.sample({});
  for (const std::uint64_t figure : {10, 11, 12}) {
    pb::Usage usage;
    usage.set_tasks(figure);
    usage.set_memory_bytes(figure);
    usage.set_open_files(figure);
    usage.set_connections(figure);
    usage.set_written_bytes(figure);
    for (const std::uint32_t pid : {1, 2}) {
      pb::Usage::Consumer &consumer = *usage.add_top();
      consumer.mutable_process()->set_pid(pid);
      consumer.set_written_bytes(pid);
    }
    EXPECT_EQ(run.texts().empty(), figure <= 11);
    run.sample(usage);
  }
  EXPECT_EQ(run.texts(), (Ids{"budget.tasks", "budget.memory", "budget.open_files",
                              "budget.connections", "budget.disk_write"}));
  EXPECT_EQ(run.last<double>("bulkhead.budget.value"), 11);
  EXPECT_EQ(run.last<double>("bulkhead.budget.limit"), 10);
  EXPECT_EQ(run.last<std::int64_t>("process.pid"), 2);
}

TEST(Budgets, ANewEpisodeNeedsCalmFirst) {
  MadeUpRun run(jobs_with("budget: {tasks: 10}"));
  run.start(1);
  for (const int tasks : {11, 9, 11, 9, 9, 9, 11}) {
    pb::Usage usage;
    usage.set_tasks(tasks);
    run.sample(usage);
    run.wait(2);
  }
  EXPECT_EQ(run.texts().size(), 2U);
}

TEST(Budgets, CpuMustBeSustained) {
  MadeUpRun run(jobs_with("budget: {cpu: {cores: 1, for: 3s}}"));
  run.start(1);
  pb::Usage usage;
  const auto burn = [&](std::initializer_list<int> cores) {
    for (const int each : cores) {
      run.wait(1);
      usage.set_cpu_ns(usage.cpu_ns() + (each * 1'000'000'000ULL));
      run.sample(usage);
    }
  };
  burn({0, 8, 8, 0, 0, 0, 0});
  EXPECT_EQ(run.texts(), Ids{});
  burn({2, 2, 0, 2, 2});
  EXPECT_EQ(run.texts(), Ids{"budget.cpu"});
}

TEST(Budgets, PressureKillsTheCauseAndSparesTheVictim) {
  for (const auto &[seconds, share, orders] : {std::tuple{9, 90, 1U}, {2, 90, 0U}, {9, 10, 0U}}) {
    MadeUpRun run(pressure_policy());
    run.start(1);
    press(run, seconds, share);
    EXPECT_EQ(run.output.orders.size(), orders);
    EXPECT_EQ(run.texts("bulkhead.pressure.cause"), Ids(orders, "own_use"));
  }
}

TEST(Budgets, PressureOnlyAlertsWhereTheCauseIsUnsure) {
  using Change = std::function<void(pb::Usage::Pressure &, int)>;
  for (const auto &[cause, change] : std::vector<std::pair<std::string, Change>>{
           {"estimated_use", [](auto &cpu, int) { cpu.set_use_estimated(true); }},
           {"unknown", [](auto &cpu, int) { cpu.clear_own_use(); }},
           {"own_limit", [](auto &cpu, int second) { cpu.set_limit_hits(second); }}}) {
    MadeUpRun run(pressure_policy());
    run.start(1);
    press(run, 9, 90, change);
    EXPECT_EQ(run.texts("bulkhead.pressure.cause"), Ids{cause});
    EXPECT_EQ(run.texts("bulkhead.action"), Ids{"alert"});
    EXPECT_TRUE(run.output.orders.empty());
  }
}

TEST(Budgets, LifetimeAndInstances) {
  MadeUpRun run(
      jobs_with("budget: {lifetime: 10s, instances: 2}, respond: {budget.instances: kill}"));
  run.update(run.start(1), pb::Sandbox::ENDED);
  run.start(2);
  run.wait(9);
  run.start(3);
  EXPECT_EQ(run.texts(), Ids{});
  run.start(4);
  EXPECT_EQ(run.output.orders.at(0).sandbox_id, 4U);
  run.wait(2);
  run.wait(2);
  EXPECT_EQ(run.texts(), (Ids{"budget.instances", "budget.lifetime"}));
}

TEST(Budgets, ALifetimeEndsOnTimeAmongOnlySamples) {
  MadeUpRun run(jobs_with("budget: {lifetime: 10s, tasks: 5}"));
  run.start(1);
  for (int second = 1; second <= 11; ++second) {
    EXPECT_TRUE(second > 10 || run.texts().empty());
    run.sample({});
    run.wait(1);
  }
  EXPECT_EQ(run.texts(), Ids{"budget.lifetime"});
}

TEST(Budgets, SlowSetUpOnlyAlerts) {
  MadeUpRun run(jobs_with("respond: {notice: kill}"));
  pb::Sandbox sandbox;
  sandbox.set_id(1);
  sandbox.set_cgroup("/jobs/1");
  sandbox.set_start_ns(run.now_ns);
  run.update(sandbox, pb::Sandbox::CREATED);
  run.wait(29);
  EXPECT_EQ(run.texts(), Ids{});
  run.wait(2);
  EXPECT_EQ(run.texts(), Ids{"notice.slow_setup"});
  EXPECT_TRUE(run.output.orders.empty());
}

TEST(Budgets, UserRulesSeeSamples) {
  MadeUpRun run(
      "rules: [{id: local.big, on: sample, match: {bulkhead.usage.memory_bytes|gt: 1KiB}}]");
  run.start(1);
  EXPECT_TRUE(run.output.assignments.at(0).profile->sampled);
  pb::Usage usage;
  for (const int bytes : {1024, 1025}) {
    usage.set_memory_bytes(bytes);
    run.sample(usage);
  }
  EXPECT_EQ(run.last<std::int64_t>("bulkhead.usage.memory_bytes"), 1025);
  EXPECT_EQ(run.texts().size(), 1U);
}

TEST(Leftovers, ProcessesAfterTheGraceAndFilesAfterTheEnd) {
  MadeUpRun run(jobs_with("respond: {leftover: kill}"));
  const pb::Sandbox clean = run.start(1);
  run.start(2);
  pb::Event main_exit;
  main_exit.set_kind(BH_EXIT);
  main_exit.set_facts(BH_F_MAIN);
  run.act(main_exit, 1);
  run.act(main_exit, 2);
  run.wait(1);
  run.update(clean, pb::Sandbox::ENDED);
  run.wait(2);
  run.wait(2);
  for (const bool at_start : {false, true}) {
    run.send([&](pb::Record &r) {
      r.mutable_residue()->set_sandbox_id(at_start ? 2 : 1);
      r.mutable_residue()->set_at_start(at_start);
      r.mutable_residue()->set_folder("/srv/scratch");
      r.mutable_residue()->set_files(3);
    });
  }
  EXPECT_EQ(run.texts(), (Ids{"leftover.process", "leftover.files", "leftover.reuse"}));
  EXPECT_EQ(run.last<std::string>("file.path"), "/srv/scratch");
  ASSERT_EQ(run.output.orders.size(), 1U);
  EXPECT_EQ(run.output.orders[0].sandbox_id, 2U);
}

} // namespace
} // namespace bulkhead::engine::testing
