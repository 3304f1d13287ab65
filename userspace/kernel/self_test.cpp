#include "kernel/self_test.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>

#include <bpf/bpf.h>

#include "abi/wire.h"
#include "base/fd.hpp"

namespace bulkhead::kernel {
namespace {

// Returns 0 if the kernel has this kind of caller. The native one ends by executing a program.
int run_probes(const std::vector<HookStatus> &hooks, const Probing &probing, const char *folder) {
  const rlimit no_core{};
  if (probing.caller != Caller::native) {
    setrlimit(RLIMIT_CORE, &no_core);
    prctl(PR_SET_DUMPABLE, 0);
  }
  if (chdir(folder) != 0 || make_call(probing.caller, NUMBERS_OF(getpid), 0, 0, 0) <= 0) {
    return 1;
  }
  for (auto hook = hooks.begin(); hook != hooks.end(); ++hook) {
    const auto is_like = [&](const HookStatus &other) {
      return !other.is_dormant && other.row->caller == probing.caller &&
             other.row->probe == hook->row->probe;
    };
    if (std::ranges::find_if(hooks, is_like) == hook) {
      hook->row->probe(probing);
    }
  }
  if (probing.caller != Caller::native) {
    return finish_calls(probing.caller);
  }
  const int null = open("/dev/null", O_WRONLY);
  dup2(null, STDOUT_FILENO);
  dup2(null, STDERR_FILENO);
  execl("/proc/self/exe", "bulkhead", "--version", nullptr);
  return 1;
}

// True if `calls` returned 0 in a child that had the label.
Result<bool> run_labelled(const SelfTestOptions &options, bh_phase phase,
                          const std::function<int()> &calls) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return fail_errno("the self-test cannot make a pipe");
  }
  const Fd hold(ends[0]);
  Fd go(ends[1]);
  const pid_t child = fork();
  if (child == 0) {
    go = Fd();
    char byte = 0;
    _exit(read(hold.get(), &byte, 1) == 1 ? calls() : 1);
  }
  if (child < 0) {
    return fail_errno("the self-test cannot fork");
  }
  const Fd pidfd(static_cast<int>(syscall(SYS_pidfd_open, child, 0)));
  const int key = pidfd.get();
  bh_label label{};
  // In a container that programs from an earlier start have labelled, the child is still counted.
  bpf_map_lookup_elem(options.labels_fd, &key, &label);
  label.phase = phase;
  label.entry_id = options.instance;
  const bool labelled = bpf_map_update_elem(options.labels_fd, &key, &label, BPF_ANY) == 0 &&
                        write(go.get(), "", 1) == 1;
  const int error_number = errno;
  go = Fd();
  int status = 0;
  waitpid(child, &status, 0);
  if (!labelled) {
    return fail_errno("the self-test cannot label its process", error_number);
  }
  return status == 0;
}

} // namespace

Result<bool> run_self_test(const SelfTestOptions &options, std::vector<HookStatus> &hooks) {
  for (const Caller caller : all_callers) {
    std::string folder = options.folder + "/self-test-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) {
      return fail_errno("the self-test cannot make a folder in " + options.folder);
    }
    Result<bool> exists = run_labelled(options, BH_PROBE, [&] {
      return run_probes(hooks, {caller, options.cgroup_procs.c_str()}, folder.c_str());
    });
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
    if (!exists) {
      return exists;
    }
    if (!*exists && caller != Caller::native) {
      std::erase_if(hooks, [caller](const HookStatus &hook) { return hook.row->caller == caller; });
    }
  }
  for (HookStatus &hook : hooks) {
    bh_probe key{};
    (hook.leads_to.empty() ? hook.name : std::string{BH_ENTRY_PROBE, static_cast<char>(hook.entry)})
        .copy(key.hook, sizeof(key.hook) - 1);
    std::uint8_t answer = 0;
    if (hook.is_live() && bpf_map_lookup_elem(options.answers_fd, &key, &answer) != 0) {
      hook.failure = "attached, but its self-test event did not come back";
    }
  }
  return run_labelled(options, BH_PROBE_DENYING,
                      [] { return open("/", O_RDONLY) < 0 && errno == EPERM ? 0 : 1; });
}

} // namespace bulkhead::kernel
