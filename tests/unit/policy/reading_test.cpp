#include <fstream>
#include <sstream>

#include <gtest/gtest.h>

#include "base/text.hpp"
#include "engine/rule_tests/rule_tests.hpp"
#include "policy/support.hpp"

namespace bulkhead::policy::testing {
namespace {

void expect_tests_pass(const pb::Policy &source) {
  const auto report = engine::run_rule_tests(source, false);
  ASSERT_TRUE(report) << report.error().message;
  for (const auto &rule : report->rules) {
    EXPECT_EQ(rule.failures, std::vector<std::string>{});
  }
}

std::string file_text(const std::string &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

TEST(Reading, NamesTheLineTheCauseAndTheNearestWord) {
  const std::string profile = "sandboxes:\n  - name: a\n    ";
  const std::string rule = "rules:\n  - id: local.a\n    on: exec\n    ";
  expect_refusal("version: 1\nsandboxs: []\n", 2, "did you mean `sandboxes`");
  expect_refusal("version: 2\n", 1, "unknown version");
  expect_refusal("", 1, "empty");
  expect_refusal("rules:\n\t- id: a\n", 2, "tabs");
  expect_refusal("rules: []\nrules: []\n", 2, "duplicate key `rules`, first given on line 1");
  expect_refusal("rules: []\n---\nrules: []\n", 3, "second YAML document");
  expect_refusal("lists: {protected_path: /a}\n", 1, "`protected_paths`");
  expect_refusal("lists:\n  protected_paths: \"/a\nrules: []\n", 3, "never closed");
  expect_refusal(profile + "match:\n    budget: {}\n", 3, "`match` is empty");
  expect_refusal(profile + "match: {cgroup: []}\n", 3, "match.cgroup is empty");
  expect_refusal(profile + "match: {runtime: dokcer}\n", 3, "`docker`");
  expect_refusal(profile + "allow: {write: work}\n", 3, "must start with /");
  for (const char *entry :
       {"'https://example.com'", "10.0.0.256", "'*.0.0.1:80'", "a.example:70000"}) {
    expect_refusal(profile + "allow: {connect: " + entry + "}\n", 3, "mirror.example:443");
  }
  expect_refusal(profile + "allow: {connect: loopbak}\n", 3, "needs its port");
  expect_refusal(profile + "allow: {listen: a.example:80}\n", 3, "no address to listen on");
  expect_refusal(profile + "allow: {connect: 10.0.0.0/33}\n", 3, "not a destination");
  expect_refusal(profile + "allow: {capabilities: CAP_NET_ADMN}\n", 3, "`CAP_NET_ADMIN`");
  expect_refusal(profile + "budget: {memory: 2 gigs}\n", 3, "size");
  expect_refusal(profile + "budget: {lifetime: 60}\n", 3, "unit");
  expect_refusal(profile + "budget: {tasks: -1}\n", 3, "whole number");
  expect_refusal(profile + "budget: {pressure: {cpu: 0.6}}\n", 3, "percentage");
  expect_refusal(profile + "respond: {escpe: kill}\n", 3, "`escape`");
  expect_refusal(profile + "respond: {escape: kil}\n", 3, "`kill`");
  expect_refusal("sandboxes:\n  - name: a\n  - name: a\n", 3, "duplicate profile");
  expect_refusal(rule + "match: {process.executible: a}\n", 4, "`process.executable`");
  expect_refusal(rule + "match: {process.name|glb: a}\n", 4, "`glob`");
  expect_refusal(rule + "match: {process.name|regex: \"(\"}\n", 4, "regex");
  expect_refusal(rule + "match: {process.name|gt: 1}\n", 4, "not a number");
  expect_refusal(rule + "match: {dns.question.name: a}\n", 4, "never have");
  expect_refusal(rule + "match: {bulkhead.verdict: denyed}\n", 4, "`denied`");
  expect_refusal(rule + "match:\n      process.executable|glob: **/curl\n", 5, "quotes");
  expect_refusal("rules:\n  - {id: escape.mont, action: kill}\n", 2, "`escape.mount`");
}

TEST(Reading, RefusesPastItsLimits) {
  std::string bomb = "x-0: &a0 [a, a, a, a, a, a, a, a, a, a]\n";
  for (int i = 1; i < 9; ++i) {
    bomb += "x-" + std::to_string(i) + ": &a" + std::to_string(i) + " [";
    for (int j = 0; j < 10; ++j) {
      bomb += "*a" + std::to_string(i - 1) + ", ";
    }
    bomb += "]\n";
  }
  expect_refusal(bomb, 6, "aliases are expanded");
  expect_refusal("x-a: &a [*a]\n", 1, "contains it");
  expect_refusal("x-a: " + std::string(100, '[') + std::string(100, ']'), 1, "nesting");
  expect_refusal(std::string(max_policy_bytes + 1, '#'), 1, "16 MiB");
  expect_refusal(std::string("version: 1\n\0", 12), 2, "control byte");
  EXPECT_FALSE(load(source_of("{}\n,")));
}

TEST(Reading, OtherSpellingsCompileToTheSameTable) {
  const auto clean = must_load("sandboxes:\n- name: a\n  match: {cgroup: [/a/*]}\n"
                               "  allow: {write: [/srv/a, /srv/b]}\n  budget: {memory: 2GiB}\n");
  for (const char *text :
       {"\xef\xbb\xbf---\r\nsandboxes:\r\n- name: a\r\n  match:\r\n    cgroup: /a/*\r\n"
        "  allow: {write: [/srv/a/, /srv//b]}\r\n  budget: {memory: 2048 MiB}\r\n...\r\n",
        "x-a: &one [/srv/a]\nx-b: &base {match: {cgroup: /a/*}, budget: {memory: 1G}}\n"
        "sandboxes: {<<: *base, name: a, allow: {write: [*one, /srv/b]}, budget: {memory: 2G}}",
        R"({"sandboxes": [{"name": "a", "match": {"cgroup": "/a/*"},
               "allow": {"write": "/srv/{a,b}"}, "budget": {"memory": 2147483648}}]})"}) {
    const auto other = must_load(text);
    EXPECT_TRUE(std::ranges::equal(std::as_bytes(other->pages()), std::as_bytes(clean->pages())))
        << text;
    EXPECT_EQ(other->find_profile("a")->budget.memory_bytes, 2ULL << 30);
  }
}

TEST(Reading, AnOverrideChangesOnlyTheKeysThatItGives) {
  const auto policy = must_load("rules: [{id: escape.mount, action: kill}]");
  const Rule &rule = *policy->find_rule("escape.mount");
  EXPECT_EQ(rule.action, Action::kill);
  EXPECT_EQ(rule.severity, Severity::high);
  EXPECT_EQ(rule.match.size(), 1U);
  EXPECT_TRUE(rule.shipped);
}

TEST(Reading, RefusesABlockThatTheKernelCannotDecide) {
  const std::string rule = "rules:\n- id: local.a\n  action: block\n  ";
  expect_refusal(rule + "on: exec\n  match: {process.args|contains: x}", 3, "`process.args`");
  expect_refusal(rule + "on: exec\n  match: {process.executable|regex: x}", 3, "regex");
  expect_refusal(rule + "on: exec\n  threshold: {count: 2, within: 1s}", 3, "threshold");
  expect_refusal(rule + "on: exit", 3, "no operation");
  expect_refusal(rule + "on: write\n  match: {file.path: /a}", 3, "bulkhead.host_path");
}

TEST(RuleTests, EveryShippedRulePassesBothKinds) {
  expect_tests_pass(shipped_files());
  const auto policy = must_load(shipped_files());
  const std::string page = file_text("docs/detections.md");
  for (const Rule &rule : policy->rules()) {
    const auto firing = std::ranges::count(rule.tests, true, &RuleTest::fires);
    EXPECT_TRUE(firing > 0 && firing < std::ssize(rule.tests)) << rule.id;
    EXPECT_FALSE(rule.attack.empty()) << rule.id;
    EXPECT_NE(page.find("| `" + rule.id + "` | " + std::string(severity_name(rule.severity))),
              std::string::npos)
        << rule.id;
  }
}

TEST(RuleTests, AWrongTestFailsWithItsLine) {
  const auto report = engine::run_rule_tests(source_of(R"(rules:
  - id: local.a
    on: connect
    match: {destination.ip|cidr: 10.0.0.0/8, destination.port|gt: 1023}
    tests:
      - {event: {destination.ip: 10.1.1.1, destination.port: 1024}, fires: true}
      - {event: {destination.ip: 11.1.1.1, destination.port: 1024}, fires: true})"),
                                             false);
  ASSERT_TRUE(report);
  EXPECT_EQ(report->rules.back().passed, 1U);
  EXPECT_EQ(report->rules.back().failures,
            std::vector<std::string>{
                "test.yaml:7: local.a should fire, but `destination.ip|cidr` does not hold"});
}

TEST(Docs, ExamplesAreValid) {
  int examples = 0;
  for (const char *page : {"docs/policy.md", "docs/rules.md", "docs/egress.md",
                           "docs/detections.md", "docs/rollout.md", "docs/checklist.md"}) {
    const std::string text = file_text(page);
    const std::string fence = "```yaml\n";
    for (auto at = text.find(fence); at != std::string::npos;
         at = text.find(fence, at), ++examples) {
      at += fence.size();
      const pb::Policy source = source_of(text.substr(at, text.find("```", at) - at));
      EXPECT_EQ(must_load(source)->warnings(), std::vector<std::string>{}) << page;
      if (source.files().rbegin()->text().find("tests:") != std::string::npos) {
        expect_tests_pass(source);
      }
    }
  }
  EXPECT_GE(examples, 5);
  const pb::Policy together = read_files({"rules/examples"}).value();
  EXPECT_EQ(must_load(together)->warnings(), std::vector<std::string>{});
  EXPECT_EQ(must_load(together)->profiles().size(), 5U);
  expect_tests_pass(together);
}

TEST(Docs, MapOtherSensorsDetectionsToRulesThatExist) {
  const std::string page = file_text("docs/comparison.md");
  const auto policy = must_load("version: 1");
  int named = 0;
  for (const std::string_view word : split(page, '`')) {
    if (const auto family = word.substr(0, word.find('.'));
        family == "behaviour" || family == "escape" || family == "purpose") {
      EXPECT_NE(policy->find_rule(word), nullptr) << word;
      ++named;
    }
  }
  EXPECT_GE(named, 46);
}

TEST(Docs, ListEveryField) {
  const std::string page = file_text("docs/fields.md");
  for (const FieldInfo &field : all_fields()) {
    const auto at = page.find("| `" + std::string(field.name) + "` |");
    ASSERT_NE(at, std::string::npos) << field.name;
    EXPECT_NE(page.substr(at, page.find('\n', at) - at).find(field.meaning), std::string::npos)
        << field.name;
  }
}

} // namespace
} // namespace bulkhead::policy::testing
