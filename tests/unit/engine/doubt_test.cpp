// What the engine makes of cut texts, lost descriptions and events that a reload has overtaken.
#include "engine/run.hpp"

namespace bulkhead::engine::testing {
namespace {

pb::Event cut_command(const Ids &arguments) {
  pb::Event event = program_run("/usr/bin/tool");
  event.mutable_process()->mutable_args()->Assign(arguments.begin(), arguments.end());
  event.mutable_process()->set_args_cut(true);
  return event;
}

// "quiet", "sure" or "unsure".
std::string outcome_of(const std::string &keys, const pb::Event &event) {
  MadeUpRun run("rules: [{id: local.a, on: exec, action: kill, " + keys + "}]");
  run.start(1);
  run.act(event);
  if (run.output.orders.empty()) {
    return "quiet";
  }
  return run.output.orders.front().doubt.empty() ? "sure" : "unsure";
}

TEST(CutArguments, OnlyWhatTheKeptPartSettlesIsSure) {
  const pb::Event event = cut_command({"tool", "--force", "--dry"});
  for (const auto &[keys, outcome] : std::vector<std::pair<std::string, std::string>>{
           {"match: {process.args: --force}", "sure"},
           {"match: {process.args|prefix: --dr}", "sure"},
           {"match: {process.args: --dry}", "unsure"},
           {"match: {process.args: --other}", "unsure"},
           {"match: {process.args: --other, process.executable: /usr/bin/other}", "quiet"},
           {"match: {process.command_line|contains: l --f}", "sure"},
           {"match: {process.command_line|regex: dry$}", "unsure"},
           {"match: {process.command_line|suffix: dry}", "unsure"},
           {"match: {process.command_line|prefix: other}", "quiet"},
           {"match: {process.command_line|glob: 'other *'}", "quiet"},
           {"match: {process.executable: /usr/bin/tool}", "sure"},
           {"unless: {process.args: --dry-run}", "unsure"},
           {"unless: {process.args: --force}", "quiet"},
           {"unless: {process.args: --dry-run, process.executable: /usr/bin/other}", "sure"}}) {
    EXPECT_EQ(outcome_of(keys, event), outcome) << keys;
  }
}

TEST(CutArguments, ACutProgramNameIsNoSurer) {
  pb::Event event = program_run("/srv/deep/er");
  event.mutable_process()->set_executable_cut(true);
  EXPECT_EQ(outcome_of("unless: {process.executable|suffix: /make}", event), "unsure");
  EXPECT_EQ(outcome_of("match: {process.executable|prefix: /srv/}", event), "sure");
}

TEST(CutArguments, TheIndexOfManyRulesHidesNone) {
  std::string rules = "rules:\n";
  for (int i = 0; i < 20; i++) {
    const std::string number = std::to_string(i);
    rules.append("- {id: local.r").append(number);
    rules.append(", on: exec, match: {process.args: --flag").append(number).append("}}\n");
  }
  MadeUpRun run(rules);
  run.start(1);
  run.act(cut_command({"tool"}));
  EXPECT_EQ(run.texts().size(), 20U);
}

TEST(CutArguments, AThresholdReachedWithAnUnsureActIsUnsure) {
  MadeUpRun run("rules: [{id: local.a, on: exec, action: kill, threshold: {count: 2, within: 1m}, "
                "unless: {process.args: --dry-run}}]");
  run.start(1);
  run.act(cut_command({"tool"}));
  run.act(program_run("/usr/bin/tool"));
  ASSERT_EQ(run.output.orders.size(), 1U);
  EXPECT_NE(run.output.orders.front().doubt, "");
}

TEST(Overtaken, AnEventIsJudgedByThePolicyThatTheKernelUsed) {
  MadeUpRun run(jobs_with("allow: {write: /old}, respond: {escape: kill}"));
  run.start(1);
  run.use(jobs_with("allow: {write: /new}, respond: {escape: kill}"));
  for (const auto &[path, earlier] :
       {std::pair{"/old/a", true}, {"/new/a", false}, {"/new/b", true}}) {
    pb::Event event = host_write(path);
    event.set_earlier_policy(earlier);
    run.act(event);
  }
  EXPECT_EQ(run.texts("bulkhead.host_path"), Ids{"/new/b"});
}

TEST(Overtaken, AKillThatNoRuleExplainsIsHandedOn) {
  MadeUpRun run;
  run.start(1);
  pb::Event event = host_write("/srv/a");
  event.set_enforced(BH_BLOCKED | BH_DOOMED);
  run.act(event);
  ASSERT_EQ(run.output.unexplained.size(), 1U);
  EXPECT_EQ(run.output.unexplained.front().what(), "alerts of kills");
}

TEST(Stall, DoesNotUseUpTheWaitForNames) {
  MadeUpRun run(
      "sandboxes: [{name: job, match: {image: builder}}, {name: default, allow: {write: []}}]");
  pb::Sandbox sandbox = run.start(1, BH_CONTAINER, BH_RUNTIME_PODMAN);
  run.act(host_write("/srv/a"));
  run.wait(10);
  sandbox.mutable_metadata()->set_found(true);
  sandbox.mutable_metadata()->set_image("builder");
  run.update(sandbox);
  EXPECT_EQ(run.texts(), Ids{});
}

TEST(LostDescription, TheKernelsProfileStandsInForIt) {
  MadeUpRun run("sandboxes: [{name: job, match: {launcher: /usr/bin/ci}, allow: {write: /etc/job}},"
                "{name: default, respond: {escape: kill}}]");
  const policy::Policy &policy = *run.engine.policy();
  pb::Sandbox sandbox;
  sandbox.set_id(1);
  sandbox.set_kernel_profile(policy.kernel_profiles()[policy.find_profile("job")->index].name_hash);
  run.update(sandbox, pb::Sandbox::CREATED);
  run.act(host_write("/etc/job/state"));
  run.act(host_write("/etc/passwd"));
  run.wait(0);
  run.wait(5);
  EXPECT_EQ(run.texts("bulkhead.action"), Ids{"alert"});
  for (const Assignment &assignment : run.output.assignments) {
    EXPECT_EQ(assignment.profile->name, "job");
  }
}

TEST(UnknownHash, NeverKillsAndIsNoMatchByItself) {
  MadeUpRun run(jobs_with("respond: {local: kill}") + R"(
rules:
  - {id: local.known, on: exec, match: {process.hash.sha256: AA}}
  - {id: local.unknown, on: exec, unless: {process.hash.sha256: bb}})");
  run.start(1);
  for (const char *hash : {"", "bb", "cc"}) {
    pb::Event event;
    event.set_kind(BH_EXEC);
    event.mutable_process()->set_executable(std::string("/bin/x") + hash);
    event.mutable_process()->set_sha256(hash);
    run.act(event);
  }
  EXPECT_EQ(run.texts(field::rule_id), (Ids{"local.unknown", "local.unknown"}));
  ASSERT_EQ(run.output.orders.size(), 2U);
  EXPECT_NE(run.output.orders[0].doubt, "");
  EXPECT_EQ(run.output.orders[1].doubt, "");
}

TEST(NewFamilies, AKeyForTheUsersOwnRulesDoesNotReachThem) {
  const auto policy = must_load(jobs_with("respond: {behaviour: kill}") +
                                "\nrules: [{id: behaviour.mine, on: exec}]");
  EXPECT_EQ(policy->action_of(*policy->find_rule("behaviour.mine"), *policy->profiles().front()),
            Action::kill);
  EXPECT_EQ(
      policy->action_of(*policy->find_rule("behaviour.raw_socket"), *policy->profiles().front()),
      Action::alert);
}

TEST(AnEndLearnedLate, IsNotUndoneByTheNamesThatFollow) {
  MadeUpRun run;
  const pb::Sandbox sandbox = run.start(1);
  run.update(sandbox, pb::Sandbox::ENDED);
  run.wait(600);
  run.update(sandbox);
  run.wait(1);
  EXPECT_EQ(std::ranges::count(run.texts("event.action"), "sandbox.started"), 1);
}

} // namespace
} // namespace bulkhead::engine::testing
