#include "daemon/checkup.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "daemon/loaded_policy.hpp"
#include "daemon/sensor_options.hpp"
#include "kernel/security_module.hpp"

namespace bulkhead::daemon {
namespace {

Check verdict(std::string name, bool ok, std::string detail, std::string remedy) {
  return {std::move(name), ok, std::move(detail), ok ? "" : std::move(remedy)};
}

// An error's message is its cause, a semicolon, then its remedy.
Check failed_check(std::string name, const std::string &message) {
  const std::size_t cut = message.find("; ");
  return {std::move(name), false, message.substr(0, cut),
          message.substr(cut == std::string::npos ? 0 : cut + 2)};
}

std::string first_line(const std::string &path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// Its version says nothing, since vendors bring features back to older kernels.
Check check_kernel(bool is_too_old) {
  utsname host{};
  uname(&host);
  return verdict("kernel", !is_too_old, std::string(host.release) + " " + host.machine,
                 "use Linux 6.1 or later, or a kernel that has been given its BPF features");
}

void check_cgroups(const host::HostPaths &paths, std::vector<Check> &checks) {
  checks.push_back(
      verdict("cgroup", true,
              (paths.mount.hybrid ? "hybrid, with v2 at " : "v2 at ") + paths.mount.path, ""));
  const std::string controllers = first_line(paths.mount.path + "/cgroup.controllers");
  const bool complete =
      std::ranges::all_of(std::array{"memory", "pids", "io"}, [&](const char *name) {
        return controllers.find(name) != std::string::npos;
      });
  checks.push_back(verdict("controllers", complete,
                           controllers.empty() ? "none in v2" : controllers,
                           "boot with systemd.unified_cgroup_hierarchy=1; until then memory and IO "
                           "use are summed over processes, and their pressure only alerts"));
  const bool psi = !first_line(paths.roots.proc + "/pressure/cpu").empty();
  checks.push_back(
      verdict("psi", psi, psi ? "on" : "off", "boot with psi=1; budget.pressure needs it"));
}

Check check_preemption(const HookSetReport &set) {
  if (set.has_module_gates) {
    return verdict("preemption", true, "cannot skip a gate: they are BPF LSM programs", "");
  }
  const bool safe = !kernel::may_preempt();
  const bool can_be_off = kernel::preemption_modes().find("voluntary") != std::string::npos;
  return verdict("preemption", safe, safe ? "off" : "may be on, and can then skip a gate",
                 std::string("boot Linux 6.2 or later with bpf in lsm=") +
                     (can_be_off ? ", or boot with preempt=voluntary" : ""));
}

HookSetReport try_set(const std::string &name, kernel::SensorOptions options,
                      const LoadedPolicy &policy) {
  options.hooks = name;
  options.dry_run = true;
  options.every_hook = true;
  options.scope_id = 0; // no cgroup has this id, so nothing is in scope
  options.scope_cgroup = options.own_cgroup;
  const auto sensor = kernel::Sensor::start(options, policy.for_kernel());
  if (!sensor) {
    return {name, sensor.error().message, {}, {}};
  }
  return {name,
          "",
          (*sensor)->hooks(),
          (*sensor)->not_covered(),
          (*sensor)->has_module_gates(),
          (*sensor)->verified_instructions()};
}

Result<> try_sets(const host::HostPaths &paths, Checkup &checkup) {
  Settings settings;
  std::error_code ignored;
  settings.state_dir = std::filesystem::temp_directory_path(ignored) / "bulkhead-doctor-XXXXXX";
  if (mkdtemp(settings.state_dir.data()) == nullptr) {
    return fail(describe_errno(errno) + " for a temporary folder; set TMPDIR to a writable one");
  }
  const auto policy = load_policy(settings, paths.roots, {});
  for (const char *name : {"inline", "tracepoint"}) {
    if (policy) {
      checkup.sets.push_back(try_set(name, sensor_options(settings, paths), *policy));
    }
  }
  std::filesystem::remove_all(settings.state_dir, ignored);
  return policy ? Result<>() : fail(policy.error());
}

} // namespace

Checkup check_host() {
  Checkup checkup;
  checkup.checks.push_back(check_kernel(false));
  const bool btf = access("/sys/kernel/btf/vmlinux", R_OK) == 0;
  checkup.checks.push_back(verdict("btf", btf, btf ? "present" : "missing",
                                   "use a kernel built with CONFIG_DEBUG_INFO_BTF=y"));
  const auto paths = host::find_paths({}, "");
  if (!paths) {
    checkup.checks.push_back(failed_check("cgroup", paths.error().message));
    return checkup;
  }
  check_cgroups(*paths, checkup.checks);
  Result<> tried = kernel::check_prerequisites();
  tried = tried ? try_sets(*paths, checkup) : tried;
  checkup.checks.push_back(tried ? verdict("bpf", true, "programs may be loaded", "")
                                 : failed_check("bpf", tried.error().message));
  for (const HookSetReport &set : checkup.sets) {
    const auto is_live = [](const kernel::HookStatus &hook) { return hook.failure.empty(); };
    checkup.checks.push_back(
        set.failure.empty()
            ? verdict(set.name, true,
                      std::to_string(std::ranges::count_if(set.hooks, is_live)) + " of " +
                          std::to_string(set.hooks.size()) + " hooks passed their self-test",
                      "")
            : failed_check(set.name, set.failure));
    if (set.failure.empty() && set.name == "inline") {
      checkup.checks.push_back(check_preemption(set));
    }
    if (set.failure.empty() && checkup.chosen.empty()) {
      checkup.chosen = set.name;
    }
    for (const kernel::HookStatus &hook : set.hooks) {
      if (is_live(hook)) {
        checkup.can_block.insert(checkup.can_block.end(), hook.row->blocks.begin(),
                                 hook.row->blocks.end());
      }
    }
  }
  checkup.checks.front() = check_kernel(!checkup.sets.empty() && checkup.chosen.empty());
  std::ranges::sort(checkup.can_block);
  checkup.can_block.erase(std::ranges::unique(checkup.can_block).begin(), checkup.can_block.end());
  return checkup;
}

} // namespace bulkhead::daemon
