#include <algorithm>
#include <memory>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "engine/rule_tests/rule_tests.hpp"
#include "output/encode/escape.hpp"
#include "policy/compile/compiled.hpp"
#include "schema/words.hpp"

namespace bulkhead::cli {
namespace {

Result<std::shared_ptr<const policy::Policy>> load_rule_files(const pb::Policy &source) {
  auto loaded = policy::load(source);
  for (const std::string &warning : loaded ? (*loaded)->warnings() : std::vector<std::string>{}) {
    spdlog::warn("{}", warning);
  }
  return loaded;
}

Result<int> check_rules(const pb::Policy &source) {
  const auto loaded = load_rule_files(source);
  if (!loaded) {
    return fail(loaded.error());
  }
  const policy::Policy &policy = **loaded;
  if (!policy.dead_values().empty()) {
    return fail("the policy loads, but the values above can never match", Status::invalid);
  }
  fmt::print("ok: {} rules ({} shipped), {} profiles with `default`, {}% of the kernel's table\n",
             policy.rules().size(),
             std::ranges::count(policy.rules(), true, &policy::Rule::shipped),
             policy.profiles().size(),
             policy.pages().size() * BH_PAGE_BYTES * 100 / policy::max_table_bytes);
  return 0;
}

// The rule's own action, then each profile whose `respond` changes it.
std::string describe_actions(const policy::Policy &policy, const policy::Rule &rule) {
  std::string text;
  for (const auto &profile : policy.profiles()) {
    const bool responds = std::ranges::any_of(profile->respond, [&](const auto &response) {
      return (rule.id + '.').starts_with(response.key + '.');
    });
    if (const Action action = policy.action_of(rule, *profile); responds && action != rule.action) {
      text += fmt::format("{}{}: {}", text.empty() ? " [" : ", ", profile->name, name_of(action));
    }
  }
  return text.empty() ? text : text + ']';
}

bool has_expired(const policy::Exception &exception) {
  return static_cast<std::int64_t>(read_clock_ns(CLOCK_REALTIME)) >= exception.expires_unix_ns;
}

void list_exceptions(const policy::Policy &policy) {
  fmt::print("{}", policy.exceptions().empty() ? "" : "\nEXCEPTIONS\n");
  for (const policy::Exception &exception : policy.exceptions()) {
    fmt::print("{}\n", output::terminal_safe(fmt::format(
                           "{}  {} {}  owner {}  {}  ({})", exception.rule,
                           has_expired(exception) ? "expired" : "until", exception.expires,
                           exception.owner, trim(exception.reason), exception.where)));
  }
}

Result<int> list_rules(const pb::Policy &source) {
  const auto loaded = load_rule_files(source);
  if (!loaded) {
    return fail(loaded.error());
  }
  const policy::Policy &policy = **loaded;
  std::size_t id_width = 0;
  for (const policy::Rule &rule : policy.rules()) {
    id_width = std::max(id_width, rule.id.size());
  }
  const auto print_row = [id_width](const auto &...cells) {
    fmt::print("{1:{0}}  {2:8}  {3:6}  {4:19}  {5}\n", id_width, cells...);
  };
  print_row("RULE", "SEVERITY", "ACTION", "ON", "TITLE");
  for (const policy::Rule &rule : policy.rules()) {
    std::vector<std::string_view> triggers;
    for (std::size_t trigger = 0; trigger < trigger_count; ++trigger) {
      if (has_bit(rule.triggers, trigger)) {
        triggers.push_back(trigger_names[trigger]);
      }
    }
    print_row(rule.id, severity_name(rule.severity), name_of(rule.action),
              fmt::to_string(fmt::join(triggers, ",")),
              output::terminal_safe(rule.title) + describe_actions(policy, rule));
  }
  list_exceptions(policy);
  return 0;
}

Result<int> test_rules(const pb::Policy &source) {
  const auto report = engine::run_rule_tests(source);
  if (!report) {
    return fail(report.error());
  }
  std::size_t passed = 0;
  std::size_t failures = 0;
  for (const auto &rule : report->rules) {
    const std::size_t total = rule.passed + rule.failures.size();
    fmt::print("{:4}  {} ({} tests)\n",
               !rule.failures.empty() ? "FAIL" : (total == 0 ? "none" : "ok"), rule.rule_id, total);
    for (const std::string &failure : rule.failures) {
      fmt::print("      {}\n", failure);
    }
    passed += rule.passed;
    failures += rule.failures.size();
  }
  fmt::print("{} of {} tests passed\n", passed, passed + failures);
  return static_cast<int>(failures == 0 ? Status::done : Status::failed);
}

Command rules_subcommand(std::string name, std::string help,
                         Result<int> (*run)(const pb::Policy &)) {
  const auto paths = std::make_shared<std::vector<std::string>>();
  return {.name = std::move(name),
          .help = std::move(help),
          .options = {{.name = "paths",
                       .help = "Policy files or folders, added to the shipped rules",
                       .target = paths.get(),
                       .value_name = "PATH"}},
          .run = [paths, run]() -> Result<int> {
            const auto source = policy::read_files(*paths);
            return source ? run(*source) : fail(source.error());
          }};
}

} // namespace

Command rules_command() {
  return {.name = "rules",
          .help = "Check, test or list a policy, without privilege",
          .subcommands = {
              rules_subcommand("check", "Check that the policy is valid and fits the kernel",
                               check_rules),
              rules_subcommand("test", "Run the tests that the rules carry", test_rules),
              rules_subcommand("list", "List the rules and their actions", list_rules)}};
}

} // namespace bulkhead::cli
