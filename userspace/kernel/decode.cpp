#include "kernel/decode.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "abi/wire.h"
#include "base/text.hpp"
#include "schema/kinds.hpp"
#include "schema/reuse.hpp"

namespace bulkhead::kernel {
namespace {

using Texts = std::array<std::string_view, BH_TEXTS>;

void decode_process(const bh_process &from, pb::Process &to) {
  to.set_pid(from.pid);
  to.set_vpid(from.vpid);
  to.set_start_ns(from.start_ns);
  to.mutable_name()->assign(from.name, strnlen(from.name, sizeof(from.name)));
}

void split_at_zeros(std::string_view text, google::protobuf::RepeatedPtrField<std::string> &parts) {
  while (!text.empty()) {
    const std::size_t length = std::min(text.find('\0'), text.size());
    parts.Add()->assign(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
}

// A program that gives itself a title, as npm does, fills the rest of its arguments with zeros.
std::string_view without_padding(std::string_view arguments) {
  constexpr std::size_t most_empty_arguments = 4;
  const std::size_t length = arguments.find_last_not_of('\0') + 1;
  return arguments.size() - length > most_empty_arguments + 1 ? arguments.substr(0, length)
                                                              : arguments;
}

bool decode_event(const bh_event &head, const Texts &texts, pb::Event &event) {
  clear_for_reuse(event);
  event.set_sandbox_id(head.sandbox_id);
  event.set_kind(head.kind);
  event.set_operation(head.operation);
  event.set_facts(head.facts);
  event.set_error(head.error);
  event.set_outcome_unknown(head.outcome_known == 0);
  event.set_enforced(head.enforced);
  event.set_value(head.of.act.value);
  std::uint64_t places = 0;
  std::memcpy(&places, head.of.act.places, sizeof(places));
  event.set_places(places);

  pb::Process &process = *event.mutable_process();
  decode_process(head.process, process);
  process.set_tid(head.tid);
  process.set_uid(head.uid);
  process.set_gid(head.gid);
  process.set_parent_pid(head.parent.pid);
  process.mutable_executable()->assign(texts[BH_T_EXE]);
  const auto is_cut = [&head](bh_text text) { return ((head.cut >> text) & 1) != 0; };
  process.set_executable_cut(is_cut(BH_T_EXE));
  process.mutable_working_directory()->assign(texts[BH_T_FOLDER]);
  process.set_working_directory_cut(is_cut(BH_T_FOLDER));
  split_at_zeros(texts[BH_T_ANCESTORS], *process.mutable_ancestors());
  process.set_ancestors_cut(is_cut(BH_T_ANCESTORS) || is_cut(BH_T_WORK));
  process.set_execution(head.of.act.execution);
  process.set_program_key(head.of.act.program.key);
  event.set_program_inode(head.of.act.program.inode);
  event.set_program_size_bytes(head.of.act.program.size_bytes);
  event.set_program_changed_ns(head.of.act.program.changed_ns);
  if (!texts[BH_T_HOST_EXE].empty()) {
    event.mutable_program_host_path()->assign(texts[BH_T_HOST_EXE]);
  }
  split_at_zeros(head.kind == BH_EXEC ? texts[BH_T_ARGS] : without_padding(texts[BH_T_ARGS]),
                 *process.mutable_args());
  process.set_args_cut(is_cut(BH_T_ARGS));
  decode_process(head.parent, *event.mutable_parent());
  event.mutable_parent()->set_execution(head.of.act.parent_execution);
  event.mutable_parent()->mutable_executable()->assign(texts[BH_T_PARENT_EXE]);
  event.mutable_parent()->set_executable_cut(is_cut(BH_T_PARENT_EXE));
  if (head.of.act.target.pid != 0) {
    decode_process(head.of.act.target, *event.mutable_target());
    event.mutable_target()->mutable_executable()->assign(texts[BH_T_TARGET_EXE]);
    event.mutable_target()->set_executable_cut(is_cut(BH_T_TARGET_EXE));
  }
  event.set_path_cut(is_cut(BH_T_PATH));
  event.mutable_path()->assign(texts[BH_T_PATH]);
  event.mutable_host_path()->assign(texts[BH_T_HOST_PATH]);
  event.mutable_source()->assign(texts[BH_T_SOURCE]);
  event.mutable_detail()->assign(texts[BH_T_DETAIL]);
  constexpr std::uint64_t left_to_proxy = BH_F_PROXIED | BH_F_BY_NAME;
  if (has_trait(head.kind, BH_K_ADDRESS) && (head.facts & BH_F_UNIX) == 0 &&
      (head.facts & left_to_proxy) != left_to_proxy) {
    event.set_address(head.of.act.address, sizeof(head.of.act.address));
  }
  if ((head.facts & BH_F_PROXIED) != 0) {
    event.set_proxy_address(head.of.act.proxy, sizeof(head.of.act.proxy));
    event.set_proxy_port(head.of.act.proxy_port);
  }
  return !kind_name(head.kind).empty() && head.operation < BH_OPERATION_COUNT;
}

bool decode_sandbox(const bh_event &head, const Texts &texts, pb::Sandbox &sandbox) {
  if (!pb::Sandbox::Change_IsValid(head.operation)) {
    return false;
  }
  static_assert(int{pb::Sandbox::CREATED} == BH_CREATED &&
                int{pb::Sandbox::UPDATED} == BH_UPDATED &&
                int{pb::Sandbox::WORKLOAD_STARTED} == BH_WORKLOAD_STARTED &&
                int{pb::Sandbox::ENDED} == BH_ENDED);
  sandbox.Clear();
  sandbox.set_id(head.sandbox_id);
  sandbox.set_change(static_cast<pb::Sandbox::Change>(head.operation));
  sandbox.set_started(head.outcome_known != 0);
  decode_identity(head.of.sandbox.identity, sandbox);
  sandbox.mutable_cgroup()->assign(texts[BH_T_PATH]);
  sandbox.mutable_creator()->assign(texts[BH_T_EXE]);
  sandbox.mutable_workspace()->assign(texts[BH_T_HOST_PATH]);
  sandbox.mutable_launcher()->assign(texts[BH_T_PARENT_EXE]);
  for (const std::string_view entry : split(texts[BH_T_DETAIL], '\0')) {
    if (const std::size_t equals = entry.find('='); equals != std::string_view::npos) {
      pb::Label &variable = *sandbox.add_session();
      variable.mutable_key()->assign(entry.substr(0, equals));
      variable.mutable_value()->assign(entry.substr(equals + 1));
    }
  }
  if (head.operation == BH_ENDED) {
    *sandbox.mutable_totals() = decode_totals(head.of.sandbox.totals);
  }
  return true;
}

} // namespace

void decode_identity(const bh_identity &identity, pb::Sandbox &sandbox) {
  sandbox.set_kind(identity.kind);
  sandbox.set_runtime(identity.runtime);
  sandbox.set_cgroup_id(identity.cgroup_id);
  sandbox.set_start_ns(identity.start_ns);
  sandbox.set_adopted(identity.adopted != 0);
  sandbox.set_reused(identity.reused != 0);
  sandbox.set_uid(identity.uid);
  sandbox.set_main_pid(identity.main_pid);
  sandbox.set_capabilities(identity.capabilities);
  sandbox.set_host_namespaces(identity.host_namespaces);
  sandbox.set_safeguards(identity.safeguards);
}

pb::Totals decode_totals(const bh_totals &totals) {
  pb::Totals decoded;
  decoded.set_forks(totals.forks);
  decoded.set_execs(totals.execs);
  decoded.set_cpu_ns(totals.cpu_ns);
  decoded.set_written_bytes(totals.written_bytes);
  decoded.set_peak_tasks(totals.peak_tasks);
  decoded.set_sent_bytes(totals.sent_bytes);
  return decoded;
}

bool decode(std::span<const std::byte> message, pb::Record &record) {
  bh_event head{};
  if (message.size() < sizeof(head)) {
    return false;
  }
  std::memcpy(&head, message.data(), sizeof(head));
  const std::string_view text(reinterpret_cast<const char *>(message.data()) + sizeof(head),
                              message.size() - sizeof(head));
  Texts texts;
  for (std::size_t i = 0; i < BH_T_WORK; i++) {
    const bh_span span = head.texts[i];
    if (span.length != 0 && std::size_t{span.at} + span.length > text.size()) {
      return false;
    }
    texts[i] = span.length == 0 ? std::string_view{} : text.substr(span.at, span.length);
  }
  record.set_time_ns(head.time_ns);
  if (head.type == BH_MSG_EVENT) {
    return decode_event(head, texts, *record.mutable_event());
  }
  return head.type == BH_MSG_SANDBOX && decode_sandbox(head, texts, *record.mutable_sandbox());
}

} // namespace bulkhead::kernel
