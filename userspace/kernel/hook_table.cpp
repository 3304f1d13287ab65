// The table of hooks: one row for each BPF program in bpf/events/ that is attached to the kernel.
#include "kernel/hooks.hpp"

#include "abi/vocabulary.h"

namespace bulkhead::kernel {
namespace {

constexpr std::optional<HookSet> both;
constexpr HookSet inlined = HookSet::inlined;
constexpr HookSet tracepoint = HookSet::tracepoint;
using enum Need;

constexpr std::string_view writes = "escape.host_write, in part";
constexpr std::string_view mounts = "escape.mount, in part";
constexpr std::string_view tracing = "escape.ptrace, in part";
constexpr std::string_view signals = "escape.signal and escape.sensor_tamper, in part";
constexpr std::string_view kernel_code = "escape.kernel_interface, in part";
constexpr std::string_view forks = "budget.fork_rate cannot block, or count refused forks";
constexpr std::string_view unix_sockets = "escape.control_socket and purpose.connect, in part";
constexpr std::string_view connects =
    "escape.control_socket, purpose.connect and egress.metadata_service, in part";
constexpr std::string_view raw_sockets = "behaviour.raw_socket, in part";
constexpr std::string_view over_ipv4 = "names and blocking of traffic over IPv4, in part";
constexpr std::string_view over_ipv6 = "names and blocking of traffic over IPv6, in part";
constexpr std::string_view under_preemption = "with kernel preemption, some calls that ask for a "
                                              "capability, trace or signal may escape block";

// The calls whose results on_rare_call() sees. Each has a hook for each kind of caller, whose call
// cannot be made if the kernel leaves it out.
struct CallRow {
  std::string name;
  Need need;
  Probe probe;
  std::string_view cost;
};
#define CALL(call, need, refused_argument, cost) \
  CallRow { \
    #call, need, FAILING_CALL(call, refused_argument), cost \
  }

Hook for_kernel(bool with_path_hooks, Hook row) {
  row.path_hooks = with_path_hooks;
  return row;
}
// Most gates are also where a doomed sandbox is stopped, whatever doomed it.
Hook enforcing(Hook row, std::uint64_t kinds = UINT64_MAX) {
  row.only_enforces = kinds;
  return row;
}
constexpr bool with_paths = true;
constexpr bool without_paths = false;

// clang-format off
std::vector<CallRow> call_rows() {
  return {
      CALL(mount, wanted, -1, mounts),
      CALL(pivot_root, wanted, -1, mounts),
      CALL(open_tree, wanted, -1, mounts),
      CALL(open_tree_attr, spare, -1, mounts),
      CALL(move_mount, wanted, -1, mounts),
      CALL(fsopen, wanted, -1, mounts),
      CALL(fsconfig, wanted, -1, mounts),
      CALL(fsmount, wanted, -1, mounts),
      CALL(fspick, wanted, -1, mounts),
      CALL(mount_setattr, wanted, -1, mounts),
      CALL(setns, wanted, -1, "escape.namespace_join"),
      CALL(ptrace, wanted, -1, tracing),
      CALL(process_vm_readv, wanted, -1, tracing),
      CALL(process_vm_writev, wanted, -1, tracing),
      CALL(pidfd_getfd, wanted, -1, tracing),
      CALL(init_module, spare, 0, kernel_code),
      CALL(finit_module, spare, -1, kernel_code),
      CALL(kexec_load, spare, -1, kernel_code),
      CALL(kexec_file_load, spare, -1, kernel_code),
      CALL(open_by_handle_at, wanted, -1, kernel_code),
      CALL(bpf, wanted, -1, kernel_code),
      CALL(perf_event_open, wanted, -1, "escape.capability misses perf_event_open"),
      // the end of the calls
  };
}

// Name, set, need, probe, cost, then the rules that it blocks for, its new name, and the rest.
std::vector<Hook> other_rows() {
  return {
      {"new_task", both, required, touch_processes},
      {"cgroup_entry", both, required, touch_processes},
      {"program_start", both, required},
      {"task_exit", both, required},
      {"signal_sent", both, wanted, touch_processes, signals},
      {"question", both, wanted, touch_processes, "`bulkhead why` gets no answer"},
      {"tp_call_exit", tracepoint, required, touch_files},
      {"tp_capability_check", tracepoint, wanted, ask_for_privilege, "escape.capability infers capability use from the system call, and misses netlink"},
      {"in_seccomp", inlined, wanted, meet_seccomp, "calls that seccomp refuses are not reported", {}, "__seccomp_permit_syscall"},

      {"in_capability_check", inlined, wanted, ask_for_privilege, "escape.capability"},
      enforcing({"in_capability_gate", inlined, wanted, ask_for_privilege, "escape.mount, escape.namespace_join, escape.capability and escape.kernel_interface cannot block",
       {"escape.namespace_join", "escape.mount", "escape.capability", "escape.kernel_interface"}, "", true}),
      enforcing({"in_capability_gate_again", inlined, wanted, ask_for_privilege, under_preemption}),
      enforcing({"in_bpf_gate", inlined, wanted, ask_for_privilege, kernel_code}),
      {"in_unshare", inlined, wanted, touch_processes, "namespaces that a workload unshares look foreign"},

      enforcing({"in_fork_gate", inlined, wanted, touch_processes, forks, {"budget.fork_rate"}}),
      {"in_fork_result", inlined, wanted, touch_processes, forks},
      enforcing({"in_ptrace_gate", inlined, wanted, touch_processes, tracing, {"escape.ptrace"}, "", true}),
      enforcing({"in_ptrace_gate_again", inlined, wanted, touch_processes, under_preemption}),
      enforcing({"in_signal_gate", inlined, wanted, touch_processes, signals, {"escape.signal", "escape.sensor_tamper"}}),
      {"in_signal_refused", inlined, wanted, touch_processes, signals},

      {"in_exec_gate", inlined, wanted, at_the_end, "purpose.exec, escape.runtime_hook and escape.outer_wall cannot block",
       {"escape.runtime_hook", "escape.outer_wall", "purpose.exec", "agent.guard_off", "behaviour.shell_on_socket", "behaviour.fileless_exec", "behaviour.new_program"}},
      {"in_load_gate", inlined, wanted, at_the_end, "purpose.exec misses programs given to the dynamic loader"},

      {"in_open_gate", inlined, required, touch_files, writes, {"escape.host_read", "escape.cgroup_exit", "purpose.read", "agent.secret_read", "behaviour.kernel_probe", "behaviour.log_write"}},
      {"in_open_result", inlined, required, touch_files, writes, {}, "do_file_open"},
      {"in_create_gate", inlined, wanted, touch_files, writes, {"escape.host_write", "agent.settings_write", "agent.memory_write"}},
      for_kernel(with_paths, {"in_mknod_note", inlined, wanted, touch_files, writes}),
      {"in_mknod_gate", inlined, wanted, touch_files, writes},
      for_kernel(with_paths, {"in_mkdir_note", inlined, wanted, touch_files, writes}),
      {"in_mkdir_gate", inlined, wanted, touch_files, writes},
      {"in_mkdir_refused", inlined, wanted, touch_files, writes, {}, "filename_mkdirat"},
      for_kernel(with_paths, {"in_rmdir_note", inlined, wanted, touch_files, writes}),
      {"in_rmdir_gate", inlined, wanted, touch_files, writes},
      {"in_rmdir_refused", inlined, wanted, touch_files, writes, {}, "filename_rmdir"},
      for_kernel(with_paths, {"in_unlink_note", inlined, wanted, touch_files, writes}),
      {"in_unlink_gate", inlined, wanted, touch_files, writes},
      {"in_unlink_refused", inlined, wanted, touch_files, writes, {}, "filename_unlinkat"},
      for_kernel(with_paths, {"in_symlink_note", inlined, wanted, touch_files, writes}),
      {"in_symlink_gate", inlined, wanted, touch_files, writes, {"behaviour.sensitive_link"}},
      {"in_symlink_refused", inlined, wanted, touch_files, writes, {}, "filename_symlinkat"},
      for_kernel(with_paths, {"in_link_note", inlined, wanted, touch_files, writes}),
      {"in_link_gate", inlined, wanted, touch_files, writes},
      {"in_link_refused", inlined, wanted, touch_files, writes, {}, "filename_linkat"},
      for_kernel(with_paths, {"in_rename_note", inlined, wanted, touch_files, writes}),
      {"in_rename_gate", inlined, wanted, touch_files, writes},
      {"in_rename_refused", inlined, wanted, touch_files, writes, {}, "filename_renameat2"},
      for_kernel(with_paths, enforcing({"in_chmod_gate", inlined, wanted, touch_files, writes})),
      {"in_chmod_result", inlined, wanted, touch_files, writes},
      for_kernel(with_paths, enforcing({"in_chown_gate", inlined, wanted, touch_files, writes})),
      {"in_chown_result", inlined, wanted, touch_files, writes},
      for_kernel(with_paths, {"in_truncate_gate", inlined, wanted, touch_files, writes}),
      {"in_truncate_result", inlined, wanted, touch_files, writes},
      {"in_setxattr_gate", inlined, wanted, touch_files, writes},
      {"in_removexattr_gate", inlined, wanted, touch_files, writes},
      {"in_ioctl_gate", inlined, wanted, touch_files, writes},
      {"in_ioctl_gate_32", inlined, spare, set_file_flags, writes, {}, "", false, Caller::compat},
      for_kernel(without_paths, {"in_mount_note", inlined, required, touch_files, writes}),
      for_kernel(without_paths, {"in_file_note", inlined, wanted, touch_files, writes}),
      for_kernel(without_paths, {"in_setattr_gate", inlined, wanted, touch_files, writes}),
      // Before 6.2 ftruncate passes security_path_truncate, and an ACL the hooks for attributes.
      for_kernel(with_paths, {"in_ftruncate_gate", inlined, spare, touch_files, writes}),
      {"in_set_acl_gate", inlined, spare, touch_files, writes},
      {"in_remove_acl_gate", inlined, spare, touch_files, writes},

      enforcing({"in_connect_gate", inlined, wanted, touch_sockets, connects, {"purpose.connect", "egress.metadata_service"}}),
      {"in_tcp_connect", inlined, wanted, touch_sockets, connects},
      {"in_udp_connect", inlined, wanted, touch_sockets, connects},
      {"in_unix_gate", inlined, wanted, touch_sockets, unix_sockets, {"escape.control_socket"}},
      {"in_unix_send_gate", inlined, wanted, touch_sockets, unix_sockets},
      {"in_unix_refused", inlined, wanted, touch_sockets, unix_sockets},
      {"in_send_gate", inlined, wanted, touch_sockets, "purpose.connect misses unconnected datagrams"},
      enforcing({"in_socket_gate", inlined, wanted, touch_sockets, "behaviour.raw_socket cannot block", {"behaviour.raw_socket"}}, 1U << BH_SOCKET),
      {"in_socket_result", inlined, wanted, touch_sockets, raw_sockets},
      {"in_option_gate", inlined, wanted, touch_sockets, raw_sockets},
      {"in_listen", inlined, wanted, touch_sockets, "a sandbox's own control sockets may look like the host's"},

      {"socket_made", both, wanted, exchange_packets, "purpose.connect misses raw and ICMP traffic"},
      {"socket_connect", both, wanted, exchange_packets, over_ipv4, {"purpose.connect", "egress.metadata_service"}},
      {"socket_connect6", both, wanted, exchange_packets, over_ipv6},
      {"socket_send", both, wanted, exchange_packets, over_ipv4},
      {"socket_send6", both, wanted, exchange_packets, over_ipv6},
      {"connection_step", both, wanted, exchange_packets, "purpose.listen and the outcome of connects; a refused request hangs", {"purpose.listen"}},
      {"packet_sent", both, wanted, exchange_packets, "purpose.dns, egress.dns_tunnel, budget.network_send, and names in requests and greetings", {"purpose.dns"}},
      {"packet_heard", both, wanted, exchange_packets, "no name in allow.connect opens its addresses"},
      // the end of the other hooks
  };
}
// clang-format on

} // namespace

const std::vector<Hook> &all_hooks() {
  static const std::vector<Hook> table = [] {
    std::vector<Hook> hooks = other_rows();
    for (const CallRow &row : call_rows()) {
      for (const Caller caller : all_callers) {
        const std::string function = entry_point(caller, row.name);
        if (function.empty()) {
          continue;
        }
        hooks.push_back({.name = "in_" + row.name + std::string(hook_suffix(caller)),
                         .set = inlined,
                         .need = caller == Caller::native ? row.need : spare,
                         .probe = row.probe,
                         .cost = row.cost,
                         .caller = caller,
                         .entry_point = function});
      }
    }
    return hooks;
  }();
  return table;
}

} // namespace bulkhead::kernel
