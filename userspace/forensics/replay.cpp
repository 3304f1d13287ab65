#include "forensics/replay.hpp"

#include <algorithm>
#include <set>

#include <spdlog/spdlog.h>

#include "base/hash.hpp"
#include "forensics/coverage.hpp"
#include "forensics/wording.hpp"
#include "output/encode/escape.hpp"
#include "schema/fields.hpp"
#include "schema/loss.hpp"

namespace bulkhead::forensics {
namespace {

constexpr std::uint64_t max_losses_located = 10;
constexpr std::size_t max_coverage_warnings = 100;

class Caveats {
public:
  Caveats(const Query &query, const Player &player,
          const std::function<void(const std::string &)> &warn)
      : query_(query), player_(player), warn_(warn) {}

  void observe(const pb::Record &record) {
    if (record.has_loss() && !is_of_output(record.loss())) {
      if (++losses_ <= max_losses_located) {
        warn_("at " + format_time(player_.unix_ns(record.time_ns())) + ", " +
              output::terminal_safe(wording(record)));
      }
    } else if (record.has_policy() && query_.policy() != nullptr &&
               policies_.insert(hash_bytes(record.policy().SerializeAsString())).second) {
      if (const auto recorded = policy::load_stored(record.policy())) {
        for (const std::string &warning : missing_evidence(*query_.policy(), **recorded)) {
          warn_once(warning);
        }
      }
    } else if (record.has_sensor() && query_.policy() != nullptr) {
      for (const std::string &gap : record.sensor().not_covered()) {
        if (std::ranges::any_of(query_.policy()->rules(), [&gap](const policy::Rule &rule) {
              return gap.find(rule.id) != std::string::npos;
            })) {
          warn_once("the recording sensor did not cover: " + gap);
        }
      }
    }
  }

  void finish() const {
    if (losses_ > max_losses_located) {
      warn_("there were losses in " + std::to_string(losses_ - max_losses_located) +
            " more places; `bulkhead trace info` adds them up");
    }
  }

private:
  void warn_once(const std::string &warning) {
    if (said_.size() < max_coverage_warnings && said_.insert(warning).second) {
      warn_(output::terminal_safe(warning));
    }
  }

  const Query &query_;
  const Player &player_;
  const std::function<void(const std::string &)> &warn_;
  std::set<std::string> said_;
  std::set<std::uint64_t> policies_;
  std::uint64_t losses_ = 0;
};

} // namespace

Result<> replay(Query &query, const std::function<void(const Finding &)> &write,
                const std::function<void(const std::string &)> &warn) {
  query.options.reads_ahead = true;
  const auto opened = query.new_player();
  if (!opened) {
    return fail(opened.error());
  }
  Player &player = **opened;
  Caveats caveats(query, player, warn);
  const auto on_record = [&](const pb::Record &record, bool) {
    caveats.observe(record);
    if (record.has_sandbox() && !query.flags().sandbox.empty()) {
      query.consider(player.describe(record));
    }
  };
  const auto on_finding = [&](const Finding &finding) {
    query.consider(finding);
    if (query.wants(player, finding.sandbox_id, finding.time_ns)) {
      write(finding);
    }
  };
  const Result<> played = player.play({.record = on_record, .finding = on_finding});
  caveats.finish();
  return played ? query.conclude(player) : played;
}

// An alert has the same id under any policy whose rule raises it.
Result<> replay_difference(Query &query, const std::function<void(const Finding &)> &write,
                           const std::function<void(const std::string &)> &warn) {
  Result<> damage;
  const auto pass = [&](std::shared_ptr<const policy::Policy> policy, const auto &visit) {
    const bool is_new = policy != nullptr;
    query.options.policy = std::move(policy);
    const auto on_finding = [&](const Finding &finding) {
      if (finding.kind == FindingKind::alert) {
        const auto *severity = finding.get<std::int64_t>(field::event_severity);
        visit(finding, hash_bytes(finding.text(field::event_id)),
              hash_text(severity != nullptr ? *severity : 0, finding.text(field::action)));
      }
    };
    damage = replay(query, on_finding, is_new ? warn : [](const std::string &) {});
    return damage || damage.error().status == Status::damaged;
  };
  std::map<std::string, std::map<std::string, std::uint64_t>> counts;
  const auto report = [&](Finding alert, const char *change) {
    ++counts[std::string(alert.text(field::rule_id))][change];
    alert.fields.push_back({field::diff, change});
    write(alert);
  };
  const std::shared_ptr<const policy::Policy> wanted = query.options.policy;
  query.options.keep_unconfirmed = true; // under the new policy nothing can be withheld either
  std::unordered_map<std::uint64_t, std::pair<std::uint64_t, bool>>
      stored; // the form, and if it stays
  const auto remember = [&](const Finding &, std::uint64_t id, std::uint64_t form) {
    stored[id] = {form, false};
  };
  const auto compare = [&](const Finding &alert, std::uint64_t id, std::uint64_t form) {
    const auto known = stored.find(id);
    if (known == stored.end() || known->second.first != form) {
      report(alert, known == stored.end() ? "gained" : "changed");
    }
    if (known != stored.end()) {
      known->second.second = true;
    }
  };
  const auto report_lost = [&](const Finding &alert, std::uint64_t id, std::uint64_t) {
    if (const auto known = stored.find(id); known != stored.end() && !known->second.second) {
      report(alert, "lost");
    }
  };
  if (!pass(nullptr, remember) || !pass(wanted, compare) ||
      (std::ranges::any_of(stored, [](const auto &one) { return !one.second.second; }) &&
       !pass(nullptr, report_lost))) {
    return damage;
  }
  for (auto &[rule, of_rule] : counts) {
    spdlog::info("{}: {} gained, {} lost, {} changed", output::terminal_safe(rule),
                 of_rule["gained"], of_rule["lost"], of_rule["changed"]);
  }
  if (counts.empty()) {
    spdlog::info("no difference: both policies raise the same {} alerts", stored.size());
  }
  return damage;
}

} // namespace bulkhead::forensics
