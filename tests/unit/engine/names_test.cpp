// Hosts' names, where the engine knows more than the kernel half.
#include "engine/run.hpp"

namespace bulkhead::engine::testing {
namespace {

TEST(SearchDomains, OnlyTheSandboxsOwnAfterAnAllowedNameIsQuiet) {
  MadeUpRun run(jobs_with("allow: {connect: a.example:443}, respond: {purpose: kill}"));
  run.start(1);
  const auto ask = [&run](const std::string &name, const std::string &domain, bool unknown) {
    pb::Event query = dns_query(name);
    query.set_search_domain(domain);
    query.set_search_domains_unknown(unknown);
    query.set_enforced(BH_BLOCKED);
    run.act(query);
    return run.output.orders.size();
  };
  EXPECT_EQ(ask("a.example.corp", "corp", false), 0U);
  EXPECT_EQ(run.output.quiet_blocks, 1U);
  EXPECT_EQ(ask("a.example.unread", "", true), 1U);
  EXPECT_NE(run.output.orders.back().doubt, "");
  EXPECT_EQ(ask("a.example.data.corp", "corp", false), 2U);
  EXPECT_EQ(run.output.orders.back().doubt, "");
  EXPECT_TRUE(run.output.unexplained.empty());
}

TEST(AllowDns, AListTooHardForTheKernelStillLoadsAndAlerts) {
  const std::string any(20, '?');
  MadeUpRun run(jobs_with("allow: {dns: '" + any + "a*'}, respond: {purpose: block}"));
  ASSERT_EQ(run.engine.policy()->warnings().size(), 1U);
  run.start(1);
  run.act(dns_query(std::string(20, 'b') + "a.example"));
  run.act(dns_query("host.example"));
  EXPECT_EQ(run.texts(field::dns_name), Ids{"host.example"});
}

TEST(Answers, AnAddressThatMayHaveHadOneNeverKills) {
  MadeUpRun run(jobs_with("allow: {connect: a.example:443}, respond: {purpose: kill}"));
  run.start(1);
  pb::Event connect = inet_connect("192.0.2.1", 443);
  connect.set_facts(BH_F_ANSWERS_LOST);
  run.act(connect);
  ASSERT_EQ(run.output.orders.size(), 1U);
  EXPECT_NE(run.output.orders[0].doubt, "");
}

TEST(Names, AFewHundredFitBesideTheShippedPolicy) {
  std::string names;
  for (int number = 0; number < 300; ++number) {
    names += (number % 3 == 0 ? "'*." : "'") +
             std::to_string(static_cast<unsigned>(number) * 2654435761U) + "x.example:443', ";
  }
  EXPECT_EQ(must_load(jobs_with("allow: {connect: [" + names + "]}"))->warnings(), Ids{});
}

} // namespace
} // namespace bulkhead::engine::testing
