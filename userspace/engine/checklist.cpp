#include "engine/checklist.hpp"

#include <fmt/format.h>

namespace bulkhead::engine {
namespace {

// The option for each kind of launcher.
struct Remedy {
  std::string_view container;
  std::string_view pod;
  std::string_view bubblewrap;
  std::string_view other;
};

// By Requirement.
constexpr auto remedies = std::to_array<Remedy>({
    {"run it with --user", "set runAsNonRoot and runAsUser",
     "start bwrap as another user, without --uid 0",
     "start it as another user, or set User= in its unit"},
    {"use a rootless runtime, userns-remap or --userns=auto", "set hostUsers: false",
     "add --unshare-user", "set PrivateUsers=yes in its unit, or start it in bubblewrap"},
    {"add --cap-drop=ALL", "set capabilities.drop: [ALL]", "add --cap-drop ALL",
     "start it as another user, or empty CapabilityBoundingSet= in its unit"},
    {"add --security-opt no-new-privileges", "set allowPrivilegeEscalation: false",
     "use a bwrap that sets no_new_privs",
     "set NoNewPrivileges=yes in its unit, or use setpriv --no-new-privs"},
    {"leave out --privileged and seccomp=unconfined", "set seccompProfile.type: RuntimeDefault",
     "give a filter with --seccomp", "set SystemCallFilter=@system-service in its unit"},
    {"mount no control socket or credential, and protected paths only read-only",
     "remove its hostPath volumes", "bind only the folders that it needs, and not / or /run",
     "give it a root of its own, with a container or bubblewrap"},
    {"leave out --network=host", "remove hostNetwork", "add --unshare-net",
     "set PrivateNetwork=yes in its unit"},
    {"add --pids-limit and --memory", "set resources.limits.memory, and the kubelet's podPidsLimit",
     "start it by `bulkhead exec`, with budget.tasks and budget.memory",
     "start it by `bulkhead exec` with budget.tasks and budget.memory, or set TasksMax= and "
     "MemoryMax="},
    {"use --runtime=runsc, or Kata", "set runtimeClassName to gVisor's or Kata's",
     "run it under gVisor, Kata or a microVM", "run it under gVisor, Kata or a microVM"},
    {.container = {},
     .pod = {},
     .bubblewrap = {},
     .other =
         "start Firecracker by its jailer, with a --uid other than 0 and without --enable-pci"},
    {"give each sandbox a GPU of its own, with --gpus device=N",
     "turn off time-slicing and MPS for its GPU", "use --dev, and bind one GPU's device",
     "give each sandbox a /dev with only its own GPU"},
});
static_assert(remedies.size() == requirement_names.size());

std::string_view remedy_for(Requirement word, const pb::Sandbox &record) {
  const Remedy &remedy = remedies.at(static_cast<std::size_t>(word));
  const std::string_view own = !record.metadata().pod().empty()            ? remedy.pod
                               : policy::is_container(record)              ? remedy.container
                               : record.runtime() == BH_RUNTIME_BUBBLEWRAP ? remedy.bubblewrap
                                                                           : "";
  return own.empty() ? remedy.other : own;
}

// Fails for each of the faults that it has.
Check without(std::initializer_list<std::pair<bool, std::string_view>> faults) {
  std::vector<std::string_view> found;
  for (const auto &[has_it, fault] : faults) {
    if (has_it) {
      found.push_back(fault);
    }
  }
  return {pass_if(found.empty()), fmt::to_string(fmt::join(found, ", "))};
}

Check check_start(const pb::Sandbox &record, bool holds, std::string_view fault) {
  return (record.safeguards() & BH_G_KNOWN) != 0
             ? without({{!holds, fault}})
             : Check{Check::unknown, "no workload of it was seen to start"};
}

// gVisor's own processes never start a workload, and Kata's shim starts its monitor among others.
bool has_second_wall(const Context &context, const pb::Sandbox &record) {
  const policy::Compiled &policy = context.policy->compiled();
  return (record.safeguards() & BH_G_OUTER_WALL) != 0 || record.inspection().has_firecracker() ||
         (policy.marks(BH_S_EXEC, record.creator(), policy::no_profile) & BH_M_LISTED) != 0 ||
         leaf_of(record.creator()).starts_with("containerd-shim-kata");
}

Check check_jailer(const pb::Inspection &seen) {
  const pb::Inspection::Firecracker &monitor = seen.firecracker();
  if (!seen.has_firecracker()) {
    return {seen.saw_processes() ? Check::not_applicable : Check::unknown};
  }
  return without({{!monitor.chrooted(), "not chrooted"},
                  {monitor.root(), "root"},
                  {monitor.pci(), "PCI is on"}});
}

bool is_same(const pb::Inspection::Gpu &one, const pb::Inspection::Gpu &other) {
  return one.device() != 0 && other.device() != 0 ? one.device() == other.device()
                                                  : one.path() == other.path();
}

Check check_gpus(const SandboxState &sandbox, std::span<const SandboxState *const> others) {
  const pb::Inspection &seen = sandbox.record.inspection();
  for (const pb::Inspection::Gpu &gpu : seen.gpus()) {
    for (const SandboxState *other : others) {
      if (other != &sandbox &&
          std::ranges::any_of(other->record.inspection().gpus(),
                              [&gpu](const auto &one) { return is_same(gpu, one); })) {
        return {Check::fail, fmt::format("{} also has {}", other->name, gpu.path())};
      }
    }
  }
  return {seen.saw_devices() ? Check::pass : Check::unknown,
          seen.saw_devices() && seen.gpus().empty() ? "it has none" : ""};
}

Check find(Requirement word, const Context &context, const SandboxState &sandbox,
           std::span<const SandboxState *const> others) {
  const pb::Sandbox &record = sandbox.record;
  const pb::Inspection &seen = record.inspection();
  const auto has = [&record](bh_safeguard safeguard, std::string_view fault) {
    return check_start(record, (record.safeguards() & safeguard) != 0, fault);
  };
  switch (word) {
  case Requirement::non_root:
    return has(BH_G_NON_ROOT, "root, on the host or in its user namespace");
  case Requirement::user_namespace:
    return check_start(record, (record.host_namespaces() & user_namespace) == 0, "in the host's");
  case Requirement::no_capabilities:
    return has(BH_G_NO_CAPABILITIES, "it holds some");
  case Requirement::no_new_privileges:
    return has(BH_G_NO_NEW_PRIVILEGES, "not set");
  case Requirement::seccomp:
    return has(BH_G_SECCOMP, "no filter");
  case Requirement::no_host_mounts:
    return has(BH_G_NO_HOST_MOUNTS, "a control socket, credential or protected path is in reach");
  case Requirement::no_host_network:
    return check_start(record, (record.host_namespaces() & network_namespace) == 0,
                       "in the host's namespace");
  case Requirement::limits:
    return seen.has_limits_pids() ? without({{!seen.limits_pids(), "no pids limit"},
                                             {!seen.limits_memory(), "no memory limit"}})
                                  : Check{};
  case Requirement::second_wall:
    return has_second_wall(context, record) ? Check{Check::pass}
                                            : check_start(record, false, "on the host's kernel");
  case Requirement::jailer:
    return check_jailer(seen);
  case Requirement::own_gpu:
    return check_gpus(sandbox, others);
  }
  return {};
}

} // namespace

Check check(Requirement word, const Context &context, const SandboxState &sandbox,
            std::span<const SandboxState *const> others) {
  Check found = find(word, context, sandbox, others);
  found.remedy = found.result == Check::fail ? remedy_for(word, sandbox.record) : "";
  return found;
}

} // namespace bulkhead::engine
