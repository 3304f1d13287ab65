// Decides which sandboxes to sample and when. While none is due, a poll costs one system call.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/worker.hpp"
#include "host/patience.hpp"
#include "host/usage/idle_check.hpp"
#include "host/usage/pressure_alarm.hpp"
#include "host/usage/round.hpp"

namespace bulkhead::host {

class Sampler {
public:
  Sampler(std::shared_ptr<const HostPaths> paths, Census census, std::shared_ptr<const Fd> wake,
          Patience &patience);

  void watch(const pb::Sandbox &sandbox, std::shared_ptr<const policy::Profile> profile);
  // A sandbox may get its cgroup after its profile.
  void follow(const pb::Sandbox &sandbox);
  void forget(std::uint64_t id);

  // Adds the top processes at once, since the response to the storm may end them.
  void describe_storm(pb::Event &storm);

  void poll(std::uint64_t now_ns, std::vector<pb::Record> &out);
  void settle(std::uint64_t patience_ns) { worker_.wait_until_idle(patience_ns); }

private:
  struct Entry {
    Lane lane;
    std::string cgroup;
    std::string home; // its cgroup, also if it shares that
    std::uint64_t cgroup_id = 0;
    std::shared_ptr<const policy::Profile> profile;
    std::shared_ptr<Meter> meter;
    Figure activity;      // changes whenever one of its tasks has run
    int samples_owed = 0; // even if it does not run again

    // False if no figure of it can have changed.
    bool is_due(const pb::Totals &exited, const std::vector<Task> &tasks);
  };
  using TasksById = std::map<std::uint64_t, std::vector<Task>>;

  std::optional<TasksById> take_census(const std::set<std::uint64_t> *only = nullptr);
  void report_long_setups(std::uint64_t now_ns);
  std::vector<Subject> choose_subjects(std::uint64_t now_ns);
  void wake_those_that_ran(std::uint64_t now_ns);
  void stop_sampling(std::uint64_t id);
  void start_round(std::uint64_t now_ns);
  void report_overdue(std::uint64_t now_ns);
  [[nodiscard]] bool is_ringing(std::uint64_t now_ns) const;
  [[nodiscard]] bool under_pressure(const Entry &entry, std::uint64_t now_ns) const;

  std::shared_ptr<const HostPaths> paths_;
  Census census_;
  Patience &patience_;
  PressureAlarm alarm_;
  IdleCheck idle_check_;
  std::map<std::uint64_t, Entry> entries_;
  std::set<std::uint64_t> every_second_;
  std::set<std::uint64_t> once_;
  std::set<std::uint64_t> awake_;                        // those of every second that may be due
  std::map<std::uint64_t, std::uint64_t> overdue_at_ns_; // for each sample that is being read
  TasksById storm_census_;                               // serves the storms of the next moment too
  std::vector<pb::Record> ready_;
  std::uint64_t next_round_ns_ = 0;
  std::uint64_t next_sweep_ns_ = 0;
  std::uint64_t idle_until_ns_ = 0;
  std::uint64_t storm_census_until_ns_ = 0;
  bool census_failing_ = false;
  Worker worker_;
  Worker storm_worker_; // apart, so that a storm does not queue behind a round
};

} // namespace bulkhead::host
