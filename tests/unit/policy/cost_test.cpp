#include <ctime>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "policy/condition.hpp"
#include "policy/support.hpp"

namespace bulkhead::policy::testing {
namespace {

// `{0}` stands for the number of each copy.
std::string copies(int count, std::string_view text) {
  std::string all;
  for (int i = 0; i < count; ++i) {
    all += fmt::format(fmt::runtime(text), i);
  }
  return all;
}

double cpu_seconds_of_load(const pb::Policy &source, std::string &refusal) {
  const std::clock_t start = std::clock();
  const auto policy = load(source);
  refusal = policy ? "" : policy.error().message;
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void expect_blame(const std::string &text, const std::string &start) {
  std::string refusal;
  // A yardstick that grows with the machine and the build.
  const double shipped = cpu_seconds_of_load(shipped_files(), refusal);
  EXPECT_LT(cpu_seconds_of_load(source_of(text), refusal), std::max(3.0, 300 * shipped));
  EXPECT_TRUE(refusal.starts_with(start)) << refusal << "\n" << text.substr(0, 100);
}

TEST(Cost, NamesACostlyGlobWhereverItIs) {
  const std::string entries = "\n  - /a/**/b\n  - '/" + copies(500, "**/a*") + "'\n  - /c\n";
  expect_blame("lists:\n protected_paths:" + entries, "test.yaml:4: the policy ");
  expect_blame("sandboxes:\n name: a\n match:\n  cgroup:\n  - /a/**/b\n  - /b/**c" +
                   std::string(20, '?'),
               "test.yaml:6: the policy ");
  expect_blame("rules:\n id: a\n on: write\n action: block\n match:\n  bulkhead.host_path|glob:" +
                   entries,
               "test.yaml:8: the policy ");
}

TEST(Cost, NamesTheOneEntryThatOverflowsTheTable) {
  const std::string profiles =
      copies(20, "- {{name: p{0}, deny: {{write: /srv/{0}, exec: '**/tool'}}}}\n");
  expect_blame("sandboxes:\n" + profiles + "- name: z\n  deny:\n    exec:\n    - /a\n    - /b/**c" +
                   std::string(20, '?') + "\n- name: last\n",
               "test.yaml:26: the policy does not fit");
}

TEST(Cost, BoundsBracesAliasesAndRegexes) {
  const std::string large = copies(15, "[a-z]{{1000}}");
  const std::string rule = "rules:\n- id: a\n  on: exec\n  match:\n    process.args|regex: [";
  expect_blame("x-a: &a '" + large + "'\n" + rule + copies(3000, "*a, ") + "]",
               "test.yaml:1: the policy is too costly");
  expect_blame(rule + copies(1000, "'{0}[a-z]{{1000}}[0-9]{{1000}}x{{1000}}y{{1000}}', ") + "]",
               "test.yaml:5: the policy is too costly");
  expect_blame(rule + copies(1000, "'{0}[a-z]{{0,1000}}', ") + "]",
               "test.yaml:5: the policy is too costly");
  expect_blame("lists:\n  loaders: '/" + std::string(4000, '}') + copies(10, "{{a,b}}") + "'",
               "test.yaml:2: the policy is too costly");
  expect_blame("x-a: &a '/" + copies(10, "{{a,b}}") + "'\nx-b: &b [" + copies(19, "*a, ") +
                   "]\nsandboxes:\n" + copies(250, "- {{name: p{0}, deny: {{write: *b}}}}\n"),
               "test.yaml:1: the policy is too costly");
}

TEST(Cost, CompilesAnAliasedRegexOnce) {
  const auto policy =
      must_load("x-a: &a '[a-z]{100}'\nrules:\n" +
                copies(500, "- {{id: local.r{0}, on: exec, match: {{process.args|regex: *a}}}}\n"));
  EXPECT_EQ(policy->find_rule("local.r0")->match[0]->regexes,
            policy->find_rule("local.r499")->match[0]->regexes);
}

} // namespace
} // namespace bulkhead::policy::testing
