// Groups, modifiers and lists in conditions; what an exception must have.
#include "engine/rule_tests/rule_tests.hpp"
#include "policy/support.hpp"

namespace bulkhead::policy::testing {
namespace {

// Whether a rule on exec with that `match` fires for the event.
bool fires(const std::string &match, const std::string &event, const std::string &more = "") {
  const auto report = engine::run_rule_tests(
      source_of("rules: [{id: local.a, on: [exec, connect], match: " + match +
                ", tests: [{event: " + event + ", fires: true}]}]\n" + more),
      false);
  if (!report) {
    throw std::runtime_error(report.error().message);
  }
  return report->rules.back().passed == 1;
}

TEST(Conditions, GroupsNest) {
  const std::string match =
      "{any: [{process.name: nc}, {process.name: sh, not: {any: {user.id: 0, process.args: -n}}}]}";
  EXPECT_TRUE(fires(match, "{process.name: nc, user.id: 0}"));
  EXPECT_TRUE(fires(match, "{process.name: sh, user.id: 5}"));
  EXPECT_FALSE(fires(match, "{process.name: sh, user.id: 5, process.args: [sh, -n]}"));
  EXPECT_FALSE(fires(match, "{process.name: ls}"));
  EXPECT_TRUE(fires("{not: {process.name: a, user.id: 0}}", "{process.name: a, user.id: 1}"));
  EXPECT_FALSE(fires("{not: [{process.name: a}, {user.id: 0}]}", "{process.name: a, user.id: 1}"));
}

TEST(Conditions, AllExistsAndNocase) {
  EXPECT_TRUE(
      fires("{process.args|contains|all: [-i, /dev/tcp/]}", "{process.args: [-i, a/dev/tcp/b]}"));
  EXPECT_FALSE(fires("{process.args|all|contains: [-i, /dev/tcp/]}", "{process.args: [-i]}"));
  EXPECT_TRUE(fires("{bulkhead.ancestors|exists: true}", "{bulkhead.ancestors: [/a]}"));
  EXPECT_TRUE(fires("{bulkhead.ancestors|exists: false}", "{process.name: a}"));
  EXPECT_FALSE(fires("{bulkhead.ancestors|exists: true}", "{process.name: a}"));
  for (const std::string how : {"nocase: CURL", "nocase|glob: C*l", "regex|nocase: ^cU"}) {
    EXPECT_TRUE(fires("{process.name|" + how + "}", "{process.name: cuRL}")) << how;
  }
  EXPECT_FALSE(fires("{process.name: CURL}", "{process.name: curl}"));
}

TEST(Conditions, ListsOfAnyFieldAddUpAcrossFiles) {
  const std::string lists = "lists: {mine: ['**/nc', /bin/socat]}";
  EXPECT_TRUE(fires("{process.executable|in: mine}", "{process.executable: /usr/bin/nc}", lists));
  EXPECT_FALSE(fires("{process.executable|in: mine}", "{process.executable: /bin/ls}", lists));
  EXPECT_TRUE(
      fires("{process.executable|in: protected_paths}", "{process.executable: /usr/bin/a}"));
  EXPECT_TRUE(fires("{destination.ip|in: nets, destination.port|in: ports}",
                    "{event.action: connect, destination.ip: 10.0.0.7, destination.port: 25}",
                    "lists: {nets: 10.0.0.0/8, ports: [25]}"));
  pb::Policy source = source_of(
      "rules: [{id: local.a, on: exec, match: {process.name|in: mine}}]\nlists: {mine: a}");
  source.add_files()->set_text("lists: {mine: b}");
  EXPECT_EQ(must_load(source)->find_rule("local.a")->match[0]->texts,
            (std::vector<std::string>{"a", "b"}));
}

TEST(Conditions, ASessionVariableIsAFieldOfItsOwn) {
  const std::string job =
      "{bulkhead.sandbox.session.JOB: '7', bulkhead.sandbox.session.JOB_URL: x}";
  EXPECT_TRUE(fires("{bulkhead.sandbox.session.JOB: '7'}", job));
  EXPECT_TRUE(fires("{bulkhead.sandbox.session.JOB_URL|regex: ^x$}", job));
  EXPECT_TRUE(fires("{bulkhead.sandbox.session.USER|exists: false}", job));
  EXPECT_FALSE(fires("{bulkhead.sandbox.session.JOB|contains: x}", job));
  expect_refusal("rules: [{id: local.a, on: exec, match: {bulkhead.sandbox.session.*: a}}]", 1,
                 "one variable");
  expect_refusal("sandboxes: [{name: a, session: [CI_*]}]", 1, "one variable");
  expect_refusal("sandboxes: [{name: a, require: [nonroot]}]", 1, "`non_root`");
}

TEST(Conditions, SlipsAreRefused) {
  const std::string rule = "rules:\n- id: local.a\n  on: exec\n  match: ";
  expect_refusal(rule + "{any: []}", 4, "empty");
  expect_refusal(rule + "{not: {dns.question.name: a}}", 4, "never have");
  expect_refusal(rule + "{process.name|glob|prefix: a}", 4, "two ways");
  expect_refusal(rule + "{process.pid|nocase: 1}", 4, "no text");
  expect_refusal(rule + "{process.name|in: shels}", 4, "`shells`");
  expect_refusal("lists: {credentails: [/a]}", 1, "`credentials`");
  const std::string steps = "rules:\n- id: local.a\n  sequence: [{on: exec}, {on: dns}]\n  ";
  expect_refusal(steps, 2, "`within`");
  expect_refusal(steps + "within: 1s\n  on: exec", 2, "no `on`");
  expect_refusal(steps + "within: 1s\n  action: block", 5, "cannot `block`");
}

TEST(Conditions, TheKernelBlocksByGroupsAndInEitherCase) {
  const auto policy =
      must_load("rules: [{id: local.a, on: exec, action: block, match: {any: "
                "[{process.executable|suffix|nocase: /NC}, {process.executable|prefix: /opt/, not: "
                "{process.executable: /opt/ok}}]}}]");
  for (const auto &[path, denied] : std::map<std::string, bool>{
           {"/bin/Nc", true}, {"/opt/a", true}, {"/opt/ok", false}, {"/bin/ls", false}}) {
    EXPECT_EQ((policy->compiled().marks(BH_S_EXEC, path, 0) & BH_M_RULE_DENIES) != 0, denied)
        << path;
  }
}

TEST(Watching, OnlyTheFilesThatARuleNamesAreSent) {
  EXPECT_EQ(must_load("version: 1")->kernel_profiles()[0].flags &
                (BH_P_WATCHES_READS | BH_P_WATCHES_WRITES),
            0U);
  const auto policy = must_load("rules: [{id: local.a, on: read, match: {file.name: .env}}, {id: "
                                "local.b, on: write, match: {bulkhead.host_path: /a}}]");
  EXPECT_EQ(policy->kernel_profiles()[0].flags & BH_P_WATCHES_WRITES, 0U);
  EXPECT_EQ(policy->compiled().marks(BH_S_WATCHED, "/x/.env", 0), BH_P_WATCHES_READS);
  EXPECT_EQ(policy->compiled().marks(BH_S_WATCHED, "/x/a.env", 0), 0U);
}

std::string excepting(const std::string &keys, const std::string &action = "block") {
  return "sandboxes: [{name: default, respond: {escape: " + action +
         "}}]\nexceptions:\n- {rule: escape, reason: r, owner: o, " + keys + "}";
}

TEST(Exceptions, NeedAnEndAndSomethingThatTheKernelKnows) {
  const std::string until = ", expires: 2027-03-01";
  expect_refusal(excepting("match: {process.name: a}"), 3, "needs `expires`");
  expect_refusal(excepting("match: {file.path: /a}, expires: 2027-02-30"), 3, "not a date");
  expect_refusal(excepting("match: {dns.question.name: a}" + until), 3, "never have");
  expect_refusal(excepting("match: {process.args: a}" + until), 3,
                 "does not match on `process.args`");
  expect_refusal(excepting("match: {file.path|regex: a}" + until), 3, "regex");
  expect_refusal(excepting("match: {any: {file.path: /a, container.name: b}}" + until), 3,
                 "for each");
  EXPECT_EQ(must_load(excepting("match: {process.args: a}" + until, "alert"))
                ->exceptions()[0]
                .expires_unix_ns,
            1'803'859'200'000'000'000);
  EXPECT_EQ(must_load(excepting("match: {file.path: /a}, expires: '2027-03-01T01:30:00.5+01:30'"))
                ->exceptions()[0]
                .expires_unix_ns,
            1'803'859'200'500'000'000);
}

TEST(Exceptions, AsManyAsTheKernelHasRoomForLoad) {
  std::string text = "sandboxes: [{name: default, respond: {escape: block}}]\nexceptions:\n";
  const auto add = [&text](int number) {
    text += "- {rule: escape.host_write, reason: r, owner: o, expires: 2027-03-01, match: "
            "{bulkhead.host_path|prefix: /etc/app" +
            std::to_string(number) + "/, container.name: c" + std::to_string(number) + "}}\n";
  };
  for (int number = 0; number < BH_MAX_TESTS; ++number) {
    add(number);
  }
  EXPECT_EQ(must_load(text)->head().exceptions.count, BH_MAX_TESTS);
  add(BH_MAX_TESTS);
  expect_refusal(text, BH_MAX_TESTS + 3, "room for 512");
}

} // namespace
} // namespace bulkhead::policy::testing
