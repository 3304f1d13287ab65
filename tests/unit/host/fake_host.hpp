// A temporary tree that stands for a host: its root, /proc and cgroup files.
#pragma once

#include <filesystem>
#include <fstream>
#include <optional>

#include <gtest/gtest.h>

#include "abi/vocabulary.h"
#include "base/clock.hpp"
#include "base/folder.hpp"
#include "host/observer/observer.hpp"
#include "policy/profile.hpp"

namespace bulkhead::host {

class FakeHost : public testing::Test {
protected:
  void SetUp() override {
    std::string pattern = std::filesystem::temp_directory_path() / "bulkhead-host-XXXXXX";
    ASSERT_NE(::mkdtemp(pattern.data()), nullptr);
    top = std::filesystem::canonical(pattern);
    roots = {.proc = top + "/proc", .cgroup = top + "/cgroup", .host = top};
    mount.path = roots.cgroup;
    put("/cgroup/cgroup.controllers", "cpu io memory pids\n");
    put("/cgroup/cgroup.procs", "");
    put("/proc/self/mountinfo", "");
  }

  void TearDown() override {
    observer_.reset();
    std::filesystem::remove_all(top);
  }

  std::string make_way(const std::string &path) const {
    std::filesystem::create_directories(std::filesystem::path(top + path).parent_path());
    return top + path;
  }
  void put(const std::string &path, const std::string &text) const {
    std::ofstream(make_way(path), std::ios::binary) << text;
  }
  void link(const std::string &path, const std::string &target) const {
    std::filesystem::create_symlink(target, make_way(path));
  }

  pb::Sandbox sandbox(std::uint64_t id, bh_sandbox_kind kind, const std::string &cgroup,
                      bh_runtime runtime = BH_RUNTIME_NONE) const {
    put("/cgroup" + cgroup + "/cgroup.procs", "");
    pb::Sandbox made;
    made.set_id(id);
    made.set_kind(kind);
    made.set_runtime(runtime);
    made.set_cgroup(cgroup);
    made.set_cgroup_id(Folder::open(mount.path + cgroup).inode());
    made.set_start_ns(read_clock_ns(CLOCK_BOOTTIME));
    return made;
  }

  Observer &observer() {
    if (!observer_) {
      observer_.emplace(roots, mount, scope,
                        Census{.tasks = [this]() -> Result<std::vector<Task>> {
                                 censuses++;
                                 return tasks;
                               },
                               .totals = [this](std::uint64_t) { return exited; },
                               .have_run = [this] { return std::optional(have_run); }},
                        longest_wait_ns);
    }
    return *observer_;
  }

  void start(pb::Sandbox &box, const policy::Profile &profile) {
    observer().enrich(box);
    observer().assign(box.id(), std::make_shared<policy::Profile>(profile));
  }

  void end(pb::Sandbox box) {
    box.set_change(pb::Sandbox::ENDED);
    observer().enrich(box);
  }

  // Moves the clock on, and gives all that the work which was then due brings.
  std::vector<pb::Record> after(std::uint64_t elapsed_ns) {
    now_ns += elapsed_ns;
    std::vector<pb::Record> out;
    observer().poll(now_ns, out);
    observer().settle(30 * second_ns);
    observer().poll(now_ns, out);
    return out;
  }

  std::string top;
  Roots roots;
  CgroupMount mount;
  Scope scope;
  std::vector<Task> tasks;
  pb::Totals exited;
  std::uint64_t longest_wait_ns = 30 * second_ns;
  int censuses = 0;
  std::vector<std::uint64_t> have_run = {1};
  std::uint64_t now_ns = 1000 * second_ns;

private:
  std::optional<Observer> observer_;
};

} // namespace bulkhead::host
