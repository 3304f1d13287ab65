#include <random>
#include <sstream>

#include <gtest/gtest.h>

#include "abi/judge.h"
#include "policy/compile/automaton.hpp"
#include "policy/support.hpp"

namespace bulkhead::policy::testing {
namespace {

std::uint32_t violations(const Policy &policy, const pb::Event &event) {
  return judge_event(policy.compiled(), *policy.profiles().front(), {}, event) & BH_V_VIOLATIONS;
}

std::string chosen_name(const Policy &policy, const pb::Sandbox &sandbox) {
  return choose_profile(policy.compiled(), sandbox).profile->name;
}

TEST(Glob, FollowsLevels) {
  EXPECT_TRUE(Glob("/a/*/c").matches("/a/b/c"));
  EXPECT_FALSE(Glob("/a/*/c").matches("/a/b/b/c"));
  EXPECT_TRUE(Glob("/a/**/c").matches("/a/c"));
  EXPECT_TRUE(Glob("/a/**/c").matches("/a/b/b/c"));
  EXPECT_FALSE(Glob("**/curl").matches("/usr/bin/xcurl"));
  EXPECT_TRUE(Glob("/a\\x2d[!b-d]?").matches("/a\\x2dez"));
  EXPECT_TRUE(Glob(escape_glob("/a[*]{b,c}?")).matches("/a[*]{b,c}?"));
}

TEST(Automaton, AgreesWithGlobsOnRandomTexts) {
  std::mt19937 random(1);
  const auto pick = [&random](Words pieces) {
    std::string text;
    for (auto count = 1 + (random() % 6); count > 0; --count) {
      text += pieces[random() % pieces.size()];
    }
    return text;
  };
  int matches = 0;
  for (int round = 0; round < 200; ++round) {
    PatternSet set;
    std::vector<std::string> globs;
    for (Tag tag = 0; tag < 4; ++tag) {
      globs.push_back(
          pick(word_list("a", "b", "/", "*", "**", "/**/", "?", "[!a]", "\xfe", "\xff")));
      set.add(glob_pattern(globs.back()), tag);
    }
    const auto as_bits = [](std::span<const Tag> tags, Work &) {
      Row row(1);
      std::ranges::for_each(tags, [&row](Tag tag) { row[0] |= 1U << tag; });
      return row;
    };
    Cost cost;
    Automata automata(cost);
    const std::uint32_t start = automata.build(set, as_bits).value().start;
    const Table table = std::move(automata.table).finish();
    for (int i = 0; i < 50; ++i) {
      const std::string text = pick(word_list("a", "b", "/", "c", "\xfe", "\xff"));
      const std::uint32_t marks = table.word(table.row_of(table.run(start, text)), 0);
      for (Tag tag = 0; tag < 4; ++tag) {
        ASSERT_EQ(has_bit(marks, tag), Glob(globs[tag]).matches(text)) << globs[tag] << " " << text;
        matches += has_bit(marks, tag) ? 1 : 0;
      }
    }
  }
  EXPECT_GT(matches, 500);
}

TEST(Automaton, FindsAnyByteAnywhereInALongText) {
  for (int wanted = 1; wanted < 256; ++wanted) {
    PatternSet set;
    const std::string letter = {static_cast<char>(wanted)};
    const std::string glob = "**" + escape_glob(letter) + "**";
    set.add(glob_pattern(glob), 0);
    Cost cost;
    Automata automata(cost);
    const auto any = [](std::span<const Tag> tags, Work &) { return Row{tags.empty() ? 0U : 1U}; };
    const std::uint32_t start = automata.build(set, any).value().start;
    const Table table = std::move(automata.table).finish();
    for (int other = 0; other < 256; ++other) {
      const std::string filler(20, static_cast<char>(other));
      ASSERT_EQ(table.word(table.row_of(table.run(start, filler)), 0) != 0,
                Glob(glob).matches(filler));
      for (std::size_t at = 0; at < filler.size(); ++at) {
        const std::string text = std::string(filler).replace(at, 1, letter);
        ASSERT_EQ(table.word(table.row_of(table.run(start, text)), 0), 1U) << wanted << " " << at;
      }
    }
  }
}

TEST(Tables, JudgeWritesInTheStatedOrder) {
  pb::Policy source = source_of(R"(
lists: {protected_paths: /srv/work/releases}
sandboxes:
  - name: a
    allow: {write: [/srv/work, /etc/app, "/u*", /link]}
    deny: {write: /srv/work/.git/hooks})");
  source.add_sensor_paths("/srv/work/state[1]");
  source.add_aliases()->set_written("/link");
  source.mutable_aliases(0)->set_resolved("/data/real");
  const auto policy = must_load(source);
  const auto verdict = [&](const char *path, std::uint64_t facts = 0) {
    return violations(*policy, host_write(path, facts));
  };
  EXPECT_EQ(verdict("/srv/work/a"), 0U);
  EXPECT_EQ(verdict("/etc/app/a"), 0U);
  EXPECT_EQ(verdict("/data/real/a"), 0U);
  EXPECT_EQ(verdict("/srv/workshop"), BH_V_NOT_ALLOWED);
  EXPECT_EQ(verdict("/usr/bin/a"), BH_V_PROTECTED);
  EXPECT_EQ(verdict("/srv/work/releases/a"), BH_V_PROTECTED);
  EXPECT_EQ(verdict("/srv/work/state[1]/a"), BH_V_SENSOR);
  EXPECT_EQ(verdict("/srv/work/.git/hooks/a", BH_F_OWN), BH_V_DENIED);
  EXPECT_EQ(verdict("/srv/work/.git"), 0U);
  EXPECT_EQ(verdict("/srv/work/.git", BH_F_MOVES), BH_V_DENIED | BH_V_AGENT_SETTINGS);
}

TEST(Tables, MatchNetworksAndPortRangesExactly) {
  const auto policy = must_load(
      R"(sandboxes: {name: a, allow: {connect: ["10.8.4.0/22:1000-1290", "[fd00::/9]:80"]}})");
  for (int port = 900; port < 1400; ++port) {
    EXPECT_EQ(violations(*policy, inet_connect("10.8.7.255", port)) == 0,
              port >= 1000 && port <= 1290);
  }
  EXPECT_EQ(violations(*policy, inet_connect("10.8.8.0", 1000)), BH_V_NOT_ALLOWED);
  EXPECT_EQ(violations(*policy, inet_connect("10.8.3.255", 1000)), BH_V_NOT_ALLOWED);
  EXPECT_EQ(violations(*policy, inet_connect("fd7f::1", 80)), 0U);
  EXPECT_EQ(violations(*policy, inet_connect("fd80::1", 80)), BH_V_NOT_ALLOWED);
  EXPECT_EQ(violations(*policy, unix_connect("")), BH_V_NOT_ALLOWED);
}

TEST(Tables, TellTheKernelWhatToDeny) {
  const auto policy = must_load(R"(
sandboxes:
  - {name: a, respond: {escape: kill, escape.mount: block, escape.ptrace: alert, local.tool: kill}}
rules:
  - id: local.tool
    on: exec
    match: {process.executable|glob: "**/curl"}
    unless: {process.executable|prefix: /opt/}
    action: block
  - {id: local.args, on: exec, match: {process.args: x}, action: kill})");
  const bh_profile &profile = policy->kernel_profiles()[1];
  EXPECT_EQ(profile.denies[BH_MOUNT], BH_V_HOST_LEVEL);
  EXPECT_EQ(profile.kills[BH_MOUNT], 0U);
  EXPECT_EQ(profile.kills[BH_SETNS], BH_V_OUTSIDE);
  EXPECT_EQ(profile.denies[BH_PTRACE], BH_V_SENSOR);
  EXPECT_EQ(profile.denies[BH_EXEC] & BH_V_SEEN, 0U);
  EXPECT_EQ(policy->kernel_profiles()[0].denies[BH_MOUNT], 0U);
  EXPECT_EQ(policy->compiled().marks(BH_S_EXEC, "/usr/bin/curl", 0) & BH_RULE_MARKS,
            BH_M_RULE_DENIES);
  EXPECT_EQ(policy->compiled().marks(BH_S_EXEC, "/usr/bin/curl", 1) & BH_RULE_MARKS, BH_RULE_MARKS);
  EXPECT_EQ(policy->compiled().marks(BH_S_EXEC, "/opt/curl", 1), 0U);
  EXPECT_EQ(policy->blocking_rules(), (std::vector<std::string>{"escape.mount", "local.tool"}));
}

TEST(Tables, KeepIndexesAcrossReloads) {
  const auto first = must_load("sandboxes: [{name: a, allow: {write: []}}, {name: b}]");
  std::vector<std::uint64_t> hashes;
  for (const bh_profile &profile : first->kernel_profiles()) {
    hashes.push_back(profile.name_hash);
  }
  const auto second =
      load(source_of("sandboxes: [{name: c}, {name: b}, {name: default, deny: {write: /x}}]"),
           hashes)
          .value();
  EXPECT_EQ(second->find_profile("b")->index, 2U);
  EXPECT_EQ(second->find_profile("c")->index, 3U);
  EXPECT_EQ(second->compiled().marks(BH_S_WRITE, "/x", 1), BH_M_DENIED);
}

TEST(Tables, SelectOnlyCgroupsThatCanBeSandboxes) {
  const auto policy = must_load(
      "sandboxes: [{name: a, match: {cgroup: /agents/**}}, {name: b-1, match: {image: x}}]");
  const auto common = [&](bh_subject subject, const std::string &path) {
    return policy->compiled().marks(subject, path, no_profile);
  };
  const std::string id(64, 'a');
  EXPECT_TRUE(selects_cgroup(policy->compiled(), "/agents/job"));
  EXPECT_TRUE(selects_cgroup(policy->compiled(), "/x/bulkhead-exec-b_1-0f.scope"));
  for (const char *path :
       {"/", "/agents/a.slice", "/agents/session-2.scope", "/agents/user@0.service", "/other",
        "/x/agents/job", "/agents/bulkhead-exec-gone-0f.scope"}) {
    EXPECT_FALSE(selects_cgroup(policy->compiled(), path)) << path;
  }
  EXPECT_EQ(common(BH_S_SHAPE, "/system.slice/docker-" + id + ".scope"), BH_RUNTIME_DOCKER);
  EXPECT_EQ(common(BH_S_SHAPE, "/parent/" + id), BH_RUNTIME_DOCKER);
  EXPECT_EQ(common(BH_S_SHAPE, "/kubepods/burstable/pod12-34/" + id), BH_RUNTIME_CONTAINERD);
  EXPECT_EQ(common(BH_S_SHAPE, "/machine.slice/libpod-" + id + ".scope"), BH_RUNTIME_PODMAN);
  EXPECT_EQ(common(BH_S_SHAPE, "/machine.slice/libpod-conmon-" + id + ".scope"), 0U);
  EXPECT_EQ(common(BH_S_SHAPE, "/lxc.monitor.a"), 0U);

  pb::Sandbox sandbox;
  sandbox.set_kind(BH_CGROUP_SANDBOX);
  sandbox.set_cgroup("/agents/bulkhead-exec-b_1-0f.scope");
  EXPECT_EQ(chosen_name(*policy, sandbox), "b-1");
}

TEST(Selection, NeedsEveryKey) {
  const auto policy = must_load(R"(
sandboxes:
  - {name: pod, match: {image: "python:3*", namespace: ci, labels: {team: [a, b]}}}
  - {name: agent, match: {runtime: bubblewrap, launcher: node, uid: 1000}})");
  pb::Sandbox sandbox;
  sandbox.set_kind(BH_CONTAINER);
  sandbox.set_runtime(BH_RUNTIME_CONTAINERD);
  EXPECT_TRUE(choose_profile(policy->compiled(), sandbox).pending);
  pb::Metadata &names = *sandbox.mutable_metadata();
  EXPECT_TRUE(choose_profile(policy->compiled(), sandbox).uncertain);
  names.set_found(true);
  names.set_image("docker.io/library/python:3.12");
  names.set_pod_namespace("ci");
  EXPECT_EQ(chosen_name(*policy, sandbox), "default");
  names.add_labels()->set_key("team");
  names.mutable_labels(0)->set_value("b");
  EXPECT_EQ(chosen_name(*policy, sandbox), "pod");

  sandbox.set_kind(BH_NAMESPACE_SANDBOX);
  sandbox.set_runtime(BH_RUNTIME_BUBBLEWRAP);
  sandbox.set_launcher("/usr/bin/node");
  EXPECT_EQ(chosen_name(*policy, sandbox), "default");
  sandbox.set_uid(1000);
  EXPECT_EQ(chosen_name(*policy, sandbox), "agent");
}

TEST(Tables, HoldTwoHundredProfilesAndFiveHundredRules) {
  std::ostringstream text;
  text << "sandboxes:\n";
  for (int i = 0; i < 200; ++i) {
    text << "- {name: job-" << i << ", match: {cgroup: /agents.slice/job-" << i << "-*}, "
         << "allow: {write: /srv/" << i << ", exec: [/usr/bin, /srv/" << i << "], connect: '10."
         << i << ".0.0/16:443'}, deny: {write: /srv/" << i << "/.git/hooks}}\n";
  }
  text << "rules:\n";
  for (int i = 0; i < 500; ++i) {
    text << "- {id: local.r" << i
         << ", on: exec, action: block, match: {process.executable: /usr/bin/tool-" << i << "}}\n";
  }
  const auto policy = must_load(text.str());
  const std::uint32_t index = policy->find_profile("job-199")->index;
  EXPECT_EQ(policy->compiled().marks(BH_S_EXEC, "/usr/bin/tool-499", index) & BH_RULE_MARKS,
            BH_M_RULE_DENIES);
  EXPECT_EQ(policy->compiled().marks(BH_S_WRITE, "/srv/199/a", index), 0U);
  EXPECT_EQ(policy->compiled().marks(BH_S_WRITE, "/srv/19/a", index), BH_M_NOT_ALLOWED);
  EXPECT_NE(policy->compiled().marks(BH_S_WRITE_VIEW, "/srv/199/.git/hooks/a", index) & BH_M_DENIED,
            0U);
}

TEST(Tables, HoldAFleetsPolicyAndKeepItsProfilesApart) {
  constexpr int profiles = BULKHEAD_SANITIZED != 0 ? 300 : 2000;
  std::ostringstream text;
  text << "sandboxes:\n";
  for (int job = 0; job < profiles; ++job) {
    text << "- name: job-" << job << "\n  match: {cgroup: /jobs/" << job << "/*}\n"
         << "  allow:\n    write:\n";
    for (int n = 0; n < 25; ++n) {
      text << "    - /srv/" << job << (n % 5 == 0 ? "/*/" : "/data/") << n << "\n";
    }
    text << "    connect:\n";
    for (int n = 0; n < 50; ++n) {
      text << "    - host" << n << ".job" << job << ".example:443\n";
    }
  }
  const auto policy = must_load(text.str());
  EXPECT_TRUE(policy->warnings().empty());
  for (int job = 0; job < profiles; ++job) {
    const std::uint32_t index = policy->find_profile("job-" + std::to_string(job))->index;
    const auto marks = [&](int owner, const std::string &rest) {
      return policy->compiled().marks(BH_S_WRITE, "/srv/" + std::to_string(owner) + rest, index);
    };
    ASSERT_EQ(marks(job, "/data/24/a"), 0U);
    ASSERT_EQ(marks(job, "/any/20"), 0U);
    ASSERT_EQ(marks(job, "/any/24"), BH_M_NOT_ALLOWED);
    ASSERT_EQ(marks(job + 1, "/data/24/a"), BH_M_NOT_ALLOWED);
  }
  EXPECT_LT(must_load("sandboxes: []")->compiled().table.size_bytes(), 1U << 20);
}

TEST(Tables, SayWhatDoesNotFit) {
  const auto policy =
      load(source_of("sandboxes: {name: a, deny: {write: '/**a" + std::string(20, '?') + "'}}"));
  ASSERT_FALSE(policy);
  EXPECT_NE(policy.error().message.find("test.yaml:1: the policy does not fit"), std::string::npos);
}

} // namespace
} // namespace bulkhead::policy::testing
