// Collects what a job did, and sets aside what a profile must not grant.
#include "policy/learn/learn.hpp"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cctype>

#include <fmt/format.h>

#include "abi/anchors.h"
#include "abi/judge.h"
#include "base/clock.hpp"
#include "policy/compile/verdict.hpp"
#include "schema/fields.hpp"
#include "schema/loss.hpp"

namespace bulkhead::policy {
namespace {

constexpr std::size_t max_learned_entries = 200'000;
constexpr std::uint64_t first_ephemeral_port = 32768;
constexpr std::uint64_t last_ephemeral_port = 60999;

constexpr std::uint64_t acts =
    event_triggers & ~bits(BH_FORK, BH_EXIT, BH_GIVEN_MOUNT, BH_LINK, BH_SOCKET, BH_UNSHARE);

// With any other host-level capability, a sandbox can take the host.
constexpr std::uint64_t grantable_capabilities = bits(CAP_NET_ADMIN, CAP_SYS_TIME, CAP_PERFMON);

bool is_ephemeral(std::uint64_t port) {
  return port >= first_ephemeral_port && port <= last_ephemeral_port;
}

void raise_peak(std::uint64_t &peak, std::uint64_t value) {
  peak = std::max(peak, value);
}

} // namespace

std::string Job::name_for(const Finding &sandbox) {
  if (const std::string_view profile = sandbox.text(field::sandbox_profile);
      profile != default_profile_name) {
    return std::string(profile);
  }
  std::string name(sandbox.text(field::image_name));
  if (sandbox.text(field::sandbox_kind) != "container") {
    name = sandbox.text(field::sandbox_name);
  }
  name = "learned-" +
         (name.empty() ? std::string(sandbox.text(field::sandbox_runtime)) : name.substr(0, 100));
  std::ranges::replace_if(name, [](unsigned char byte) { return std::isalnum(byte) == 0; }, '-');
  return name;
}

Job::Job(const Finding &sandbox, Profile recorded_under) {
  needs_.recorded = std::move(recorded_under);
  needs_.has_own_root = !sandbox.text(field::container_runtime).empty();
  if (needs_.recorded.name != default_profile_name) {
    return;
  }
  needs_.recorded.name = name_for(sandbox);
  Selector &match = needs_.recorded.match;
  match.present = true;
  const auto select_by = [&sandbox](std::vector<std::string> &globs, std::string_view field) {
    if (!sandbox.text(field).empty()) {
      globs.push_back(field == field::sandbox_cgroup ? generalise_path(sandbox.text(field))
                                                     : printable_glob(sandbox.text(field)));
    }
  };
  const std::string_view kind = sandbox.text(field::sandbox_kind);
  select_by(kind == "container" ? match.image : (kind == "cgroup" ? match.cgroup : match.launcher),
            kind == "container"
                ? field::image_name
                : (kind == "cgroup" ? field::sandbox_cgroup : field::sandbox_launcher));
  if (match.image.empty() && match.cgroup.empty()) {
    const auto *runtime = std::ranges::find(runtime_names, sandbox.text(field::sandbox_runtime));
    match.runtimes = 1U << (runtime == runtime_names.end() ? 0 : runtime - runtime_names.begin());
  }
}

void Job::add_to(std::shared_ptr<const Policy> policy, const Profile &profile) {
  target_policy_ = std::move(policy);
  target_ = &profile;
  needs_.recorded = profile;
}

// A workspace that is the whole home, or a shared folder, says too little about the job.
std::string Job::name_of_path(const pb::Event &event, const std::string &path) const {
  const auto known = sandboxes_.find(event.sandbox_id());
  const pb::Sandbox &sandbox =
      known != sandboxes_.end() ? known->second : pb::Sandbox::default_instance();
  const PathPlaces places = places_of(sandbox, event, path);
  const std::string &workspace = sandbox.workspace();
  const bool is_wide = !workspace.empty() && (workspace == sandbox.account().home() ||
                                              workspace == "/var/tmp" || workspace.rfind('/') == 0);
  for (const bh_anchor anchor : {BH_WORKSPACE, BH_HOME}) {
    const std::uint32_t place = places.at(anchor);
    if (place != 0 && place != BH_ABOVE_ANCHOR &&
        (anchor == BH_HOME ? !needs_.has_own_root : !is_wide)) {
      return std::string(anchor_names.at(anchor)).append(part_below(path, place));
    }
  }
  return path;
}

bool Job::has_room() {
  if (needs_.writes.size() + needs_.programs.size() + needs_.endpoints.size() +
          needs_.sockets.size() + needs_.hosts.size() + needs_.listeners.size() +
          needs_.resolvers.size() + needs_.names.size() + needs_.withheld.size() <
      max_learned_entries) {
    return true;
  }
  needs_.gaps.insert(fmt::format("only the first {} different things that it touched were kept",
                                 max_learned_entries));
  return false;
}

void Job::withhold(const pb::Event &event, std::string_view reason) {
  std::string target = event.host_path().empty() ? event.path() : event.host_path();
  if (event.kind() == BH_EXEC && event.path().empty()) {
    target = event.process().executable();
  } else if (event.kind() == BH_CAPABILITY) {
    target = word_at(capability_names, event.value());
  } else if (event.kind() == BH_CONNECT && (event.facts() & BH_F_UNIX) == 0) {
    format_address(address_of(event.address()), target);
    target =
        fmt::format("{} port {}", event.detail().empty() ? target : event.detail(), event.value());
  } else if (event.kind() == BH_DNS) {
    target = event.detail();
  }
  needs_.withheld.insert(fmt::format("{}{}{} ({})", word_at(trigger_names, event.kind()),
                                     target.empty() ? "" : " ", printable_glob(target), reason));
}

void Job::observe_write(const pb::Event &event) {
  if ((event.facts() & (BH_F_OWN | BH_F_PSEUDO | BH_F_HARMLESS | BH_F_PRIVATE | BH_F_UNNAMED)) !=
          0 ||
      !event.host_path().starts_with('/') || event.host_path() == "/") {
    return;
  }
  WrittenPath &written = needs_.writes[name_of_path(event, event.host_path())];
  const std::uint32_t operation = event.operation();
  written.is_folder |= operation == BH_OP_mkdir || operation == BH_OP_rmdir;
  written.made |=
      operation == BH_OP_mkdir || (operation == BH_OP_open && (event.value() & O_EXCL) != 0);
  written.removed |=
      operation == BH_OP_unlink || operation == BH_OP_rmdir || operation == BH_OP_rename;
}

void Job::observe_connect(const pb::Event &event) {
  const bool own = (event.facts() & BH_F_OWN) != 0;
  // One name would make a profile that has none judge them all.
  const bool by_name =
      parse_named_endpoint(event.detail()) && (target_ == nullptr || target_->lists_names);
  if ((event.facts() & BH_F_UNIX) != 0) {
    if (!own && event.host_path().empty()) {
      withhold(event, "it has no name on the host");
    } else if (!own) {
      needs_.sockets.insert("unix:" + generalise_path(name_of_path(event, event.host_path())));
    }
  } else if ((event.facts() & BH_F_PORT_53) != 0) {
    (target_ == nullptr ? needs_.resolvers : needs_.endpoints)
        .emplace(address_of(event.address()), event.value());
  } else if ((event.facts() & (BH_F_RAW | BH_F_GARBLED)) != 0) {
    withhold(event, (event.facts() & BH_F_RAW) != 0 ? "only an entry for all ports allows it"
                                                    : "it cannot be read");
  } else if (by_name && (event.facts() & BH_F_PROBE) == 0) {
    needs_.hosts[event.detail()].insert(event.value());
  } else if ((event.facts() & (by_name ? BH_F_PROBE : BH_F_BY_NAME)) == 0) {
    // The job's own servers, and its launcher's proxies, get another port each time.
    std::string address;
    format_address(address_of(event.address()), address);
    const bool varies =
        (own || address.starts_with("127.") || address == "::1") && is_ephemeral(event.value());
    needs_.endpoints.emplace(address_of(event.address()), varies ? 0 : event.value());
  }
}

void Job::observe_event(const Policy &policy, const pb::Event &event) {
  const auto known = sandboxes_.find(event.sandbox_id());
  const pb::Sandbox &sandbox =
      known != sandboxes_.end() ? known->second : pb::Sandbox::default_instance();
  if (target_ != nullptr &&
      (judge_event(target_policy_->compiled(), *target_, sandbox, event) & BH_V_VIOLATIONS) == 0) {
    return;
  }
  // The last column has no profile's exemptions in it, so one that was granted before is not now.
  const Compiled &compiled = policy.compiled();
  Profile bare;
  bare.index = no_profile;
  const Profile *current = policy.find_profile(needs_.recorded.name);
  const std::uint64_t verdict =
      (judge_event(compiled, bare, sandbox, event) |
       (judge_event(compiled, current != nullptr ? *current : *policy.profiles().back(), sandbox,
                    event) &
        (BH_V_DENIED | BH_V_UNREADABLE))) &
      BH_V_VIOLATIONS & ~BH_V_OVER_BUDGET & ~BH_V_BEHAVIOUR;
  if (event.kind() == BH_CAPABILITY && verdict != 0 && event.error() == 0 &&
      has_bit(grantable_capabilities, event.value())) {
    needs_.capabilities.emplace(capability_names[event.value()]);
  } else if (verdict != 0) {
    withhold(event, verdict_names[std::countr_zero(verdict)]);
  } else if ((event.enforced() & BH_BLOCKED) != 0 && target_ == nullptr) {
    withhold(event, "blocked");
  } else if (reaches_sensor(compiled, event)) {
    withhold(event, "sensor");
  } else if (event.kind() == BH_WRITE && bh_is_cloned(event.operation(), event.facts()) == 0) {
    observe_write(event);
  } else if (event.kind() == BH_CONNECT) {
    observe_connect(event);
  } else if (event.kind() == BH_LISTEN) {
    needs_.listeners.emplace(address_of(event.address()),
                             is_ephemeral(event.value()) ? 0 : event.value());
  } else if (event.kind() == BH_DNS && !event.detail().empty() &&
             (event.facts() & BH_F_GARBLED) == 0) {
    needs_.names.insert(lower_case(event.detail()));
  } else if (event.kind() == BH_EXEC && (event.facts() & BH_F_MEMFD) != 0) {
    withhold(event, "a memfd has no path");
  } else if (event.kind() == BH_EXEC) {
    for (const std::string &program : {event.process().executable(), event.path()}) {
      if (program.starts_with('/')) {
        needs_.programs.insert(name_of_path(event, program));
      }
    }
    if ((event.facts() & BH_F_NEW_PROGRAM) != 0) {
      needs_.new_programs.insert(
          name_of_path(event, event.path().empty() ? event.process().executable() : event.path()));
    }
  }
}

void Job::observe_end(const pb::Sandbox &sandbox, std::uint64_t time_ns) {
  const pb::Totals &totals = sandbox.totals();
  const std::uint64_t lifetime_ns = time_ns - std::min(sandbox.start_ns(), time_ns);
  raise_peak(needs_.peaks.lifetime_ns, lifetime_ns);
  raise_peak(needs_.peaks.tasks, totals.peak_tasks());
  raise_peak(needs_.peaks.written_bytes, totals.written_bytes());
  raise_peak(needs_.peaks.sent_bytes, totals.sent_bytes());
  // Forks are counted, not recorded, so their busiest second is estimated from that of execs.
  const std::uint64_t forks_per_exec =
      (totals.forks() / std::max<std::uint64_t>(totals.execs(), 1)) + 1;
  raise_peak(needs_.peaks.forks_per_second,
             std::min(totals.forks(),
                      std::max<std::uint64_t>(peak_execs_per_second_, 1) * forks_per_exec));
}

void Job::observe(const Policy &policy, const pb::Record &record, bool restated) {
  if (record.has_sandbox()) {
    sandboxes_[record.sandbox().id()] = record.sandbox();
  }
  if (record.has_event()) {
    const pb::Event &event = record.event();
    if (event.kind() == BH_EXEC) {
      const std::uint64_t second = record.time_ns() / second_ns;
      execs_in_second_ = std::exchange(exec_second_, second) == second ? execs_in_second_ + 1 : 1;
      raise_peak(peak_execs_per_second_, execs_in_second_);
    }
    if ((event.facts() & BH_F_SETUP) == 0 && has_bit(acts, event.kind()) && has_room()) {
      observe_event(policy, event);
    }
  } else if (record.has_usage()) {
    const pb::Usage &usage = record.usage();
    raise_peak(needs_.peaks.tasks, usage.tasks());
    raise_peak(needs_.peaks.memory_bytes, usage.memory_bytes());
    raise_peak(needs_.peaks.open_files, usage.open_files());
    raise_peak(needs_.peaks.connections, usage.connections());
  } else if (record.has_loss() && !is_of_output(record.loss())) {
    needs_.gaps.insert("the trace lost " + printable_glob(record.loss().what()));
  } else if (record.has_sandbox() && (restated || record.sandbox().adopted())) {
    needs_.gaps.insert("it was already running when the recording began");
  } else if (record.sandbox().change() == pb::Sandbox::ENDED) {
    observe_end(record.sandbox(), record.time_ns());
  }
}

} // namespace bulkhead::policy
