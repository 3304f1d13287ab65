#include "host/observer/registry.hpp"

#include "abi/wire.h"
#include "base/clock.hpp"
#include "host/inspect.hpp"
#include "host/programs.hpp"
#include "names/shape.hpp"

namespace bulkhead::host {
namespace {

// The engines write their state before they start a container, so retries only bridge a rewrite.
constexpr std::uint64_t search_for_ns = second_ns;
// On a starved host the first search alone can take longer. The engine waits 3 s.
constexpr std::uint64_t first_answer_ns = 2'800 * millisecond_ns;
constexpr std::uint64_t retry_every_ns = 100 * millisecond_ns;
constexpr std::uint64_t linger_ns = 2 * second_ns;
constexpr std::size_t max_searches = 2 * BH_MAX_SANDBOXES;
constexpr std::size_t max_roots_tried = 64;

// Rootless Podman outside a login session gives its containers no cgroup.
bool made_by_oci_runtime(const pb::Sandbox &sandbox) {
  const std::string_view creator = leaf_of(sandbox.creator());
  return sandbox.kind() == BH_NAMESPACE_SANDBOX &&
         (creator.find("runc") != std::string_view::npos ||
          creator.find("crun") != std::string_view::npos);
}

// `bulkhead exec` starts its command only after the sensor has dealt with the new sandbox.
bool is_held_by_exec(const pb::Sandbox &sandbox) {
  return sandbox.kind() == BH_CGROUP_SANDBOX &&
         leaf_of(sandbox.cgroup()).starts_with(policy::exec_cgroup_family);
}

bool has_engine_state(const pb::Sandbox &sandbox) {
  return sandbox.kind() == BH_CONTAINER && !names::shape_of(sandbox.cgroup()).id.empty();
}

} // namespace

Registry::Registry(std::shared_ptr<const HostPaths> paths, Census census,
                   const std::shared_ptr<const Fd> &wake, Patience &patience)
    : paths_(std::move(paths)), census_(std::move(census)), patience_(patience),
      names_worker_(wake, max_searches), programs_worker_(wake, max_searches) {}

const pb::Sandbox *Registry::find(std::uint64_t id) const {
  const auto entry = entries_.find(id);
  return entry == entries_.end() ? nullptr : &entry->second.state;
}

void Registry::enrich(pb::Sandbox &sandbox) {
  Entry &entry = entries_[sandbox.id()];
  const bool starts = sandbox.started() && !entry.state.started();
  // crun and nspawn start a PID namespace first and give it its cgroup afterwards.
  const bool moved =
      entry.state.kind() != sandbox.kind() || entry.state.cgroup() != sandbox.cgroup();
  const bool named_by_engine = entry.named && entry.state.runtime() != BH_RUNTIME_OCI &&
                               names::is_container_id(entry.state.metadata().container_id());
  const bool is_new = moved && !named_by_engine;
  if (is_new) {
    entry.moves++;
    entry.named = entry.answered = false;
    entry.searching_since_ns = 0;
    searching_.erase(sandbox.id());
  }
  if (!is_new && entry.state.has_metadata()) {
    *sandbox.mutable_metadata() = entry.state.metadata();
    if (sandbox.metadata().found()) {
      sandbox.set_runtime(entry.state.runtime());
    }
  }
  *sandbox.mutable_denied_programs() = entry.state.denied_programs();
  if (entry.state.has_inspection()) {
    *sandbox.mutable_inspection() = entry.state.inspection();
  }
  sandbox.set_short_name(
      is_held_by_exec(sandbox) ? policy::exec_short_name(leaf_of(sandbox.cgroup())) : "");
  entry.state = sandbox;
  if (sandbox.change() == pb::Sandbox::ENDED) {
    entry.ended = true;
    ended_.insert(sandbox.id());
  }
  if (starts && inspecting_) { // first, since a brief job takes its cgroup with it
    start_inspecting(entry);
  }
  // runc writes its state only as the workload is about to start.
  if (is_new || (starts && !entry.named)) {
    name(entry);
  }
  if (starts) {
    resolve_programs(entry);
  }
  changed_.erase(sandbox.id());
  sandbox = entry.state;
}

void Registry::add_accounts(const std::map<std::uint32_t, pb::Account> &accounts) {
  for (auto entry = entries_.begin(); entry != entries_.end() && !accounts.empty(); ++entry) {
    pb::Sandbox &state = entry->second.state;
    if (const auto found = accounts.find(state.uid());
        found != accounts.end() && !state.has_account()) {
      *state.mutable_account() = found->second;
      changed_.insert(state.id());
    }
  }
}

void Registry::name(Entry &entry) {
  pb::Sandbox &state = entry.state;
  if (state.kind() != BH_CONTAINER && !made_by_oci_runtime(state)) {
    state.mutable_metadata();
    entry.named = true;
    return;
  }
  if (!state.has_metadata() && searching_.insert(state.id()).second) {
    entry.best = names::unnamed(state);
  }
  search(entry, names::Effort::quick);
  patience_.wait_for(names_worker_, lane_of(state));
}

void Registry::search(Entry &entry, names::Effort effort) {
  entry.in_flight = names_worker_.submit(
      [this, paths = paths_, parsers = parsers_, state = entry.state, moves = entry.moves, effort] {
        return [this, id = state.id(), moves, effort,
                lookup = names::look_up(paths->roots, paths->mount, state, effort, *parsers)] {
          const auto found = entries_.find(id);
          if (found != entries_.end() && !found->second.named && found->second.moves == moves) {
            searched(found->second, effort, lookup);
          }
        };
      },
      lane_of(entry.state));
  if (!entry.in_flight && effort == names::Effort::quick) {
    losses_.push_back(
        record_of(make_loss(1, "name searches", "too many are waiting", entry.state.id())));
  }
}

void Registry::searched(Entry &entry, names::Effort effort, names::Lookup lookup) {
  const std::uint64_t id = entry.state.id();
  entry.in_flight = false;
  if (effort == names::Effort::quick) {
    if (lookup.settled || (searching_.contains(id) && !has_engine_state(entry.state))) {
      publish(entry, std::move(lookup));
    } else if (lookup.metadata.found()) {
      entry.best = std::move(lookup);
    }
    if (!entry.named) {
      search(entry, names::Effort::thorough);
    }
    return;
  }
  entry.answered = true;
  if (lookup.settled || (lookup.metadata.found() && !searching_.contains(id))) {
    publish(entry, std::move(lookup));
  } else if (lookup.metadata.found()) {
    entry.best = std::move(lookup);
  }
}

void Registry::publish(Entry &entry, names::Lookup lookup) {
  const std::uint64_t id = entry.state.id();
  if (lookup.labels_dropped > 0) {
    losses_.push_back(record_of(make_loss(lookup.labels_dropped, "container labels",
                                          "more than 256, or more than 16 KiB", id)));
  }
  entry.named = lookup.settled;
  entry.state.set_runtime(lookup.runtime);
  *entry.state.mutable_metadata() = std::move(lookup.metadata);
  entry.best.reset();
  searching_.erase(id);
  changed_.insert(id);
}

void Registry::assign(std::uint64_t id, const std::shared_ptr<const policy::Profile> &profile) {
  const auto entry = entries_.find(id);
  if (entry != entries_.end() && profile &&
      (entry->second.deny_exec != profile->deny_exec ||
       entry->second.limits_lookups != profile->limits_lookups())) {
    entry->second.limits_lookups = profile->limits_lookups();
    entry->second.deny_exec = profile->deny_exec;
    store_programs(entry->second, {});
    resolve_programs(entry->second);
  }
}

void Registry::add_search_domain(pb::Event &query) {
  const auto entry = entries_.find(query.sandbox_id());
  if (entry == entries_.end() || !entry->second.limits_lookups) {
    return;
  }
  if (!entry->second.search_domains) {
    patience_.wait_for(programs_worker_, lane_of(entry->second.state));
  }
  const auto &domains = entry->second.search_domains;
  query.set_search_domains_unknown(!domains);
  for (const std::string &domain : domains.value_or(std::vector<std::string>())) {
    if (query.search_domain().empty() && query.detail().ends_with('.' + domain)) {
      query.set_search_domain(domain);
    }
  }
}

void Registry::start_inspecting(const Entry &entry) {
  const auto job = [this, paths = paths_, state = entry.state] {
    return [this, id = state.id(), seen = inspect(*paths, LimitReader(paths->roots), state)] {
      if (const auto current = entries_.find(id); current != entries_.end()) {
        *current->second.state.mutable_inspection() = seen;
        changed_.insert(id);
      }
    };
  };
  if (!programs_worker_.submit(job, lane_of(entry.state))) {
    losses_.push_back(
        record_of(make_loss(1, "inspections", "too many are waiting", entry.state.id())));
  }
  patience_.wait_for(programs_worker_, lane_of(entry.state));
}

void Registry::resolve_programs(Entry &entry) {
  const bool awaited = !entry.state.started() && is_held_by_exec(entry.state);
  if ((entry.deny_exec.empty() && !entry.limits_lookups) || !(entry.state.started() || awaited)) {
    return;
  }
  start_resolving(entry, {});
  const Lane lane = lane_of(entry.state);
  if (awaited) {
    patience_.wait_in_full(programs_worker_, lane);
  } else {
    patience_.wait_for(programs_worker_, lane);
  }
}

void Registry::start_resolving(const Entry &entry, const std::vector<std::uint32_t> &tasks) {
  const bool queued = programs_worker_.submit(
      [this, paths = paths_, state = entry.state, written = entry.deny_exec, tasks] {
        const Folder root = root_of(paths->roots, state, tasks);
        return [this, id = state.id(), written, first_try = tasks.empty(),
                domains = search_domains(root),
                programs = root ? std::optional(resolve_denied(root, written)) : std::nullopt] {
          const auto current = entries_.find(id);
          if (current == entries_.end() || current->second.deny_exec != written) {
            return;
          }
          if (programs) {
            store_programs(current->second, *programs);
            current->second.search_domains = domains;
          } else if (first_try && !current->second.ended) {
            resolve_by_other_tasks(current->second);
          }
        };
      },
      lane_of(entry.state));
  if (!queued) {
    losses_.push_back(
        record_of(make_loss(1, "deny.exec resolutions", "too many are waiting", entry.state.id())));
  }
}

void Registry::resolve_by_other_tasks(const Entry &entry) {
  std::vector<std::uint32_t> tasks;
  for (const Task &task : census_.tasks().value_or(std::vector<Task>())) {
    if (task.sandbox_id == entry.state.id() && task.setup_since_ns == 0 &&
        tasks.size() < max_roots_tried) {
      tasks.push_back(task.tid);
    }
  }
  if (!tasks.empty()) {
    start_resolving(entry, tasks);
  }
}

void Registry::store_programs(Entry &entry, const std::vector<pb::Alias> &programs) {
  if (!programs.empty() || !entry.state.denied_programs().empty()) {
    entry.state.mutable_denied_programs()->Assign(programs.begin(), programs.end());
    changed_.insert(entry.state.id());
  }
}

void Registry::poll(std::uint64_t now_ns, std::vector<pb::Record> &out) {
  for (const std::uint64_t id : searching_) {
    Entry &entry = entries_.at(id);
    if (entry.searching_since_ns == 0) {
      entry.searching_since_ns = now_ns;
    } else if (!entry.in_flight && now_ns >= entry.retry_ns) {
      entry.retry_ns = now_ns + retry_every_ns;
      search(entry, names::Effort::thorough);
    }
  }
  names_worker_.collect();
  programs_worker_.collect();
  for (const std::uint64_t id : std::set(searching_)) {
    Entry &entry = entries_.at(id);
    if (now_ns >= entry.searching_since_ns + (entry.answered ? search_for_ns : first_answer_ns)) {
      publish(entry, *entry.best);
    }
  }

  for (const std::uint64_t id : std::exchange(changed_, {})) {
    pb::Sandbox &update = *out.emplace_back().mutable_sandbox() = entries_.at(id).state;
    update.set_change(pb::Sandbox::UPDATED);
  }
  for (pb::Loss &loss : parsers_->tend(std::chrono::steady_clock::now())) {
    out.push_back(record_of(std::move(loss)));
  }
  std::ranges::move(std::exchange(losses_, {}), std::back_inserter(out));

  std::erase_if(ended_, [this, now_ns](std::uint64_t id) {
    Entry &entry = entries_.at(id);
    entry.ended_ns = entry.ended_ns == 0 ? now_ns : entry.ended_ns;
    const bool gone = now_ns >= entry.ended_ns + (entry.named ? retry_every_ns : linger_ns);
    return gone && !searching_.contains(id) && entries_.erase(id) > 0;
  });
}

void Registry::settle(std::uint64_t patience_ns) {
  const std::uint64_t until_ns = read_clock_ns() + patience_ns;
  names_worker_.wait_until_idle(patience_ns);
  programs_worker_.wait_until_idle(until_ns - std::min(until_ns, read_clock_ns()));
}

} // namespace bulkhead::host
