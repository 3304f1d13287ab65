#include "host/usage/sampler.hpp"

#include "abi/vocabulary.h"
#include "abi/wire.h"
#include "base/clock.hpp"

namespace bulkhead::host {
namespace {

constexpr std::uint64_t long_setup_ns = 30 * second_ns;
constexpr std::uint64_t overdue_sample_ns = 10 * second_ns;
constexpr std::size_t max_samples_waiting = 2 * BH_MAX_SANDBOXES;
constexpr std::size_t max_storms_waiting = 16;
// A task that has left its cgroup goes unnoticed while its sandbox is idle.
constexpr std::uint64_t longest_idle_ns = 60 * second_ns;
// Enough for the engine to see that a budget is kept again, so that the next breach alerts anew.
constexpr int samples_after_activity = 7;

bool needs_samples(const policy::Profile &profile) {
  const policy::Budget &budget = profile.budget;
  return budget.tasks || budget.memory_bytes || budget.cpu || budget.open_files ||
         budget.connections || budget.disk_write_bytes || budget.network_send_bytes ||
         profile.sampled;
}

pb::Record usage_record(pb::Usage usage, std::uint64_t time_ns) {
  pb::Record record;
  record.set_time_ns(time_ns);
  *record.mutable_usage() = std::move(usage);
  return record;
}

} // namespace

Sampler::Sampler(std::shared_ptr<const HostPaths> paths, Census census,
                 std::shared_ptr<const Fd> wake, Patience &patience)
    : paths_(std::move(paths)), census_(std::move(census)), patience_(patience), alarm_(paths_),
      idle_check_(paths_), worker_(wake, max_samples_waiting),
      storm_worker_(std::move(wake), max_storms_waiting) {}

void Sampler::watch(const pb::Sandbox &sandbox, std::shared_ptr<const policy::Profile> profile) {
  Entry &entry = entries_[sandbox.id()];
  if (!entry.meter) {
    entry.lane = lane_of(sandbox);
    entry.meter = std::make_shared<Meter>();
    if (sandbox.adopted()) {
      once_.insert(sandbox.id());
    }
  }
  if (!BH_SHARES_CGROUP(sandbox.kind())) {
    entry.cgroup = sandbox.cgroup();
    entry.cgroup_id = sandbox.cgroup_id();
    alarm_.cover(profile->budget);
  }
  stop_sampling(sandbox.id());
  entry.home = sandbox.cgroup();
  if (needs_samples(*profile)) {
    every_second_.insert(sandbox.id());
    awake_.insert(sandbox.id());
    idle_check_.count(entry.home, 1);
    // Refusals that the cgroup counted before this sandbox are not its own.
    if (!entry.profile && !entry.cgroup.empty()) {
      const Folder cgroup =
          open_cgroup(Folder::open(paths_->mount.path), entry.cgroup, entry.cgroup_id);
      entry.meter->forks_refused = number_after(cgroup.head("pids.events"), "max ");
      entry.meter->allocations_refused = number_after(cgroup.head("memory.events"), "oom ");
    }
  }
  entry.profile = std::move(profile);
  entry.samples_owed = std::max(entry.samples_owed, 1);
}

void Sampler::follow(const pb::Sandbox &sandbox) {
  if (const auto entry = entries_.find(sandbox.id()); entry != entries_.end()) {
    watch(sandbox, entry->second.profile);
  }
}

void Sampler::stop_sampling(std::uint64_t id) {
  if (every_second_.erase(id) != 0) {
    idle_check_.count(entries_.at(id).home, -1);
    awake_.erase(id);
  }
}

void Sampler::forget(std::uint64_t id) {
  stop_sampling(id);
  entries_.erase(id);
  once_.erase(id);
  overdue_at_ns_.erase(id);
}

std::optional<Sampler::TasksById> Sampler::take_census(const std::set<std::uint64_t> *only) {
  Result<std::vector<Task>> tasks = census_.tasks();
  if (!std::exchange(census_failing_, !tasks) && !tasks) {
    ready_.push_back(record_of(make_loss(1, "usage samples", tasks.error().message, 0)));
  }
  if (!tasks) {
    return std::nullopt;
  }
  TasksById by_id;
  for (Task &task : *tasks) {
    if (only == nullptr || only->contains(task.sandbox_id)) {
      by_id[task.sandbox_id].push_back(std::move(task));
    }
  }
  return by_id;
}

void Sampler::describe_storm(pb::Event &storm) {
  const std::uint64_t now_ns = read_clock_ns(CLOCK_BOOTTIME);
  if (!storm_census_.contains(storm.sandbox_id()) || now_ns >= storm_census_until_ns_) {
    storm_census_ = take_census().value_or(TasksById());
    // However many storms there are, counting takes at most a fifth of the time.
    storm_census_until_ns_ = now_ns + 5 * (read_clock_ns(CLOCK_BOOTTIME) - now_ns);
  }
  std::vector<Member> top = top_of(members_of(storm_census_[storm.sandbox_id()]));
  std::erase_if(top, [](const Member &member) { return member.use.tasks() <= 1; });
  // If their executables are slow to come, they go without.
  const auto described = std::make_shared<pb::Usage>();
  for (const Member &member : top) {
    *described->add_top() = member.use;
  }
  const auto entry = entries_.find(storm.sandbox_id());
  if (entry != entries_.end() && storm_worker_.submit(
                                     [paths = paths_, top, described] {
                                       pb::Usage usage;
                                       ProcessReader(paths->roots.proc).add_top(top, usage);
                                       return [described, usage] { *described = usage; };
                                     },
                                     entry->second.lane)) {
    patience_.wait_for(storm_worker_, entry->second.lane);
  }
  *storm.mutable_top() = described->top();
}

// Only the census shows a task that `docker exec` or the like left in set-up.
void Sampler::report_long_setups(std::uint64_t now_ns) {
  next_sweep_ns_ = now_ns + long_setup_ns;
  for (const auto &[id, tasks] : take_census().value_or(TasksById())) {
    pb::Usage usage = count_tasks(id, tasks);
    if (usage.setup_since_ns() == 0 || !entries_.contains(id) || every_second_.contains(id)) {
      continue;
    }
    if (const std::uint64_t due_ns = usage.setup_since_ns() + long_setup_ns; due_ns >= now_ns) {
      next_sweep_ns_ =
          std::min(next_sweep_ns_, std::max(due_ns + second_ns, now_ns + 5 * second_ns));
    } else {
      ready_.push_back(usage_record(std::move(usage), now_ns));
    }
  }
}

bool Sampler::is_ringing(std::uint64_t now_ns) const {
  return std::ranges::any_of(resources,
                             [&](Resource resource) { return alarm_.ringing(resource, now_ns); });
}

bool Sampler::under_pressure(const Entry &entry, std::uint64_t now_ns) const {
  return !entry.cgroup.empty() && std::ranges::any_of(resources, [&](Resource resource) {
    return alarm_.ringing(resource, now_ns) && pressure_limit(entry.profile->budget, resource);
  });
}

bool Sampler::Entry::is_due(const pb::Totals &exited, const std::vector<Task> &tasks) {
  std::uint64_t now = exited.cpu_ns() + tasks.size();
  bool in_setup = false;
  for (const Task &task : tasks) {
    now += task.cpu_ns;
    in_setup = in_setup || task.setup_since_ns != 0;
  }
  if (const Figure before = std::exchange(activity, now); before && before != now) {
    samples_owed = samples_after_activity;
  }
  const bool owed = samples_owed > 0;
  samples_owed -= owed ? 1 : 0;
  return owed || in_setup || profile->sampled;
}

void Sampler::wake_those_that_ran(std::uint64_t now_ns) {
  const auto ids = every_second_.empty() ? std::nullopt : idle_check_.have_run(census_);
  if (!ids || now_ns >= idle_until_ns_) {
    idle_until_ns_ = now_ns + longest_idle_ns;
    awake_ = every_second_;
    return;
  }
  std::ranges::copy_if(*ids, std::inserter(awake_, awake_.end()),
                       [this](std::uint64_t id) { return every_second_.contains(id); });
}

std::vector<Subject> Sampler::choose_subjects(std::uint64_t now_ns) {
  std::set<std::uint64_t> ids = std::exchange(once_, {});
  ids.insert(awake_.begin(), awake_.end());
  for (auto entry = entries_.begin(); is_ringing(now_ns) && entry != entries_.end(); ++entry) {
    if (under_pressure(entry->second, now_ns)) {
      ids.insert(entry->first);
    }
  }
  // Totals come before the census, so that a task which exits in between is not counted twice.
  std::vector<std::pair<std::uint64_t, pb::Totals>> candidates;
  for (const std::uint64_t id : ids) {
    if (!overdue_at_ns_.contains(id)) {
      candidates.emplace_back(id, census_.totals(id));
    }
  }
  std::optional<TasksById> tasks = candidates.empty() ? std::nullopt : take_census(&ids);
  std::vector<Subject> subjects;
  for (auto &[id, exited] : candidates) {
    Entry &entry = entries_.at(id);
    const bool due = !tasks || entry.is_due(exited, (*tasks)[id]);
    if (!due) {
      awake_.erase(id);
    }
    if (due || (alarm_.ringing(memory_resource, now_ns) &&
                pressure_limit(entry.profile->budget, memory_resource))) {
      subjects.push_back({.id = id,
                          .cgroup = entry.cgroup,
                          .cgroup_id = entry.cgroup_id,
                          .budget = entry.profile->budget,
                          .every_figure = entry.profile->sampled,
                          .only_if_large = !due,
                          .exited = std::move(exited),
                          .tasks = tasks ? std::optional(std::move((*tasks)[id])) : std::nullopt,
                          .meter = entry.meter});
    }
  }
  return subjects;
}

void Sampler::start_round(std::uint64_t now_ns) {
  const std::uint64_t started_ns = read_clock_ns(CLOCK_MONOTONIC);
  const auto round = std::make_shared<SharedRound>(paths_);
  for (Subject &chosen : choose_subjects(now_ns)) {
    const std::uint64_t id = chosen.id;
    auto read = [this, round, subject = std::move(chosen), now_ns, started_ns] {
      // Rates come from these times, so each says when its counters were read.
      const std::uint64_t read_ns = now_ns + read_clock_ns(CLOCK_MONOTONIC) - started_ns;
      return [this, id = subject.id, usage = round->sample(subject, read_ns),
              time_ns = subject.cgroup.empty() ? now_ns : read_ns] {
        if (overdue_at_ns_.erase(id) > 0 && usage) {
          ready_.push_back(usage_record(*usage, time_ns));
        }
      };
    };
    if (worker_.submit(std::move(read), entries_.at(id).lane)) {
      overdue_at_ns_[id] = now_ns + overdue_sample_ns;
    } else {
      ready_.push_back(
          record_of(make_loss(1, "usage samples", "no thread is free to read them", id)));
    }
  }
}

void Sampler::report_overdue(std::uint64_t now_ns) {
  for (auto &[id, overdue_ns] : overdue_at_ns_) {
    if (now_ns > overdue_ns) {
      overdue_ns = UINT64_MAX;
      ready_.push_back(
          record_of(make_loss(1, "usage samples", "reading /proc has taken over 10 s", id)));
    }
  }
}

void Sampler::poll(std::uint64_t now_ns, std::vector<pb::Record> &out) {
  worker_.collect();
  storm_worker_.collect();
  if (now_ns >= storm_census_until_ns_) {
    storm_census_.clear();
  }
  if (entries_.empty() || next_sweep_ns_ == 0) {
    next_sweep_ns_ = entries_.empty() ? 0 : now_ns + long_setup_ns + second_ns;
  } else if (now_ns >= next_sweep_ns_) {
    report_long_setups(now_ns);
  }
  // Ticks jitter, and a sample that waited for the next one would be a quarter of a second late.
  if (!entries_.empty() && now_ns + 50 * millisecond_ns >= next_round_ns_) {
    report_overdue(now_ns);
    alarm_.check(now_ns);
    if (is_ringing(now_ns) || !every_second_.empty() || !once_.empty()) {
      next_round_ns_ = now_ns + second_ns;
      wake_those_that_ran(now_ns);
      start_round(now_ns);
    }
  }
  std::ranges::move(std::exchange(ready_, {}), std::back_inserter(out));
}

} // namespace bulkhead::host
