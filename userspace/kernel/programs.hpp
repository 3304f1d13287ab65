// The loaded programs of one hook set: attaching, pinning and running them. Nothing outlives this
// object unless it is pinned.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/result.hpp"
#include "kernel/loader.hpp"
#include "kernel/pins.hpp"

namespace bulkhead::kernel {

class Programs {
public:
  Programs(const LoadOptions &options, Loaded loaded)
      : options_(options), loaded_(std::move(loaded)) {}

  // Cgroup programs cover the sockets that are made in the cgroup with that folder, or below it.
  // This and pin() pass over what they have done before.
  Result<> attach(const std::string &cgroup);
  // Makes them cover another too, for as long as the result is kept.
  [[nodiscard]] std::vector<Fd> lend_to(const std::string &cgroup) const;
  Result<> pin(const Pins &pins);
  void load_dormant(std::uint64_t kinds) { load_dormant_hooks(loaded_, kinds); }

  // Runs a task iterator once, and returns what it wrote. It visits every task, or only that
  // thread.
  Result<std::string> scan(const std::string &name, std::uint32_t only_thread = 0);

  [[nodiscard]] int map_fd(const char *name) const;
  [[nodiscard]] const auto &inner_shapes() const { return loaded_.inner_shapes; }
  [[nodiscard]] InnerMaps inner_maps(const std::string &name) const {
    return {name, loaded_.maps.at(name), loaded_.inner_shapes.at(name)};
  }
  // How often the kernel has skipped a hook to avoid recursion.
  [[nodiscard]] std::uint64_t missed_runs() const;
  // Of those, the runs that might have given a task its label.
  [[nodiscard]] std::uint64_t missed_entries() const;
  // How many instructions the verifier went through, for each program.
  [[nodiscard]] std::map<std::string, std::uint32_t> verified_instructions() const;
  [[nodiscard]] bool has_module_gates() const { return loaded_.module_gates; }
  // Why the gates are not in the BPF security module although it is active, or empty.
  [[nodiscard]] const std::string &module_refusal() const { return loaded_.module_refusal; }
  [[nodiscard]] bool took_over() const { return loaded_.took_over; }
  [[nodiscard]] const LoadOptions &options() const { return options_; }
  std::vector<HookStatus> &hooks() { return loaded_.hooks; }

private:
  [[nodiscard]] Fd link(const HookStatus &hook, const std::string &cgroup) const;

  LoadOptions options_;
  Loaded loaded_;
  std::map<std::string, Fd> links_;
  std::map<std::string, Fd> iterators_;
  std::set<std::string> pinned_;
};

} // namespace bulkhead::kernel
