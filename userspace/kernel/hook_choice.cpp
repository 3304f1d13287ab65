#include "kernel/hook_choice.hpp"

#include <algorithm>

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>

#include "base/fd.hpp"
#include "kernel/security_module.hpp"

namespace bulkhead::kernel {
namespace {

// Some hosts allow tracepoints but no program that needs a trampoline, and some load those but
// cannot attach them. Asking is quicker than finding out after the load.
Result<> check_trampolines(const btf *types) {
  const std::array<bpf_insn, 2> nothing = {
      {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = 0, .src_reg = 0, .off = 0, .imm = 0},
       {.code = BPF_JMP | BPF_EXIT, .dst_reg = 0, .src_reg = 0, .off = 0, .imm = 0}}};
  bpf_prog_load_opts options{};
  options.sz = sizeof(options);
  options.expected_attach_type = BPF_MODIFY_RETURN;
  options.attach_btf_id = static_cast<std::uint32_t>(
      btf__find_by_name_kind(types, "security_file_open", BTF_KIND_FUNC));
  const Fd program(bpf_prog_load(BPF_PROG_TYPE_TRACING, "bulkhead_check", "GPL", nothing.data(),
                                 nothing.size(), &options));
  if (!program || !Fd(bpf_raw_tracepoint_open(nullptr, program.get()))) {
    return fail(
        fmt::format("this kernel {} fmod_ret programs ({}), so the inline hook set cannot load; "
                    "use --hooks tracepoint, or a kernel that allows BPF trampolines",
                    program ? "cannot attach" : "refuses", describe_errno(errno)));
  }
  return {};
}

bool has_target(const btf *types, const std::string &target, bool is_tracepoint = false) {
  return is_tracepoint
             ? btf__find_by_name_kind(types, ("btf_trace_" + target).c_str(), BTF_KIND_TYPEDEF) > 0
             : btf__find_by_name_kind(types, target.c_str(), BTF_KIND_FUNC) > 0;
}

bool is_for_cgroups(const bpf_program *program) {
  return bpf_program__type(program) != BPF_PROG_TYPE_TRACING &&
         bpf_program__type(program) != BPF_PROG_TYPE_LSM;
}

class Chooser {
public:
  explicit Chooser(const btf *types) : types_(types) {}

  void place(const bpf_program *program, const Hook &row) {
    const bpf_attach_type how = bpf_program__expected_attach_type(program);
    HookStatus hook{&row, row.name, written_target(program)};
    if (is_for_cgroups(program)) {
      hook.cgroup_attachment = how;
      return choice.hooks.push_back(std::move(hook));
    }
    const std::string moved = how == BPF_LSM_MAC ? hook.target : module_hook_of(hook.target);
    hook.in_module = choice.module_gates && !moved.empty() && how != BPF_TRACE_FEXIT && !row.stays;
    if (how == BPF_LSM_MAC && !hook.in_module) {
      return;
    }
    if (hook.in_module) {
      hook.target = std::string(module_prefix) + moved;
    } else if (!row.renamed.empty() && !has_target(types_, hook.target)) {
      hook.target = row.renamed;
    }
    const bool exists = has_target(types_, hook.target, how == BPF_TRACE_RAW_TP);
    add(std::move(hook), exists);
  }

  void place_on_entry(const Hook &row) {
    HookStatus hook{&row, row.name, row.entry_point};
    const int id = btf__find_by_name_kind(types_, hook.target.c_str(), BTF_KIND_FUNC);
    if (id > 0) {
      const std::uint32_t prototype = btf__type_by_id(types_, id)->type;
      first_prototype_ = first_prototype_ != 0 ? first_prototype_ : prototype;
      hook.entry = entries_++;
      hook.function_id = id;
      hook.leads_to = call_bodies.at(prototype == first_prototype_ ? 0 : 1);
    }
    add(std::move(hook), id > 0);
  }

  HookChoice choice;

private:
  void add(HookStatus hook, bool exists) {
    hook.failure = exists ? "" : "not in this kernel";
    if (exists || hook.row->need != Need::spare) {
      choice.hooks.push_back(std::move(hook));
    }
  }

  const btf *types_;
  std::uint32_t first_prototype_ = 0;
  std::uint8_t entries_ = 0;
};

} // namespace

bool is_iterator(const bpf_program *program) {
  return bpf_program__expected_attach_type(program) == BPF_TRACE_ITER;
}

std::string written_target(const bpf_program *program) {
  const std::string_view section = bpf_program__section_name(program);
  return std::string(is_for_cgroups(program) ? section : section.substr(section.find('/') + 1));
}

Result<KernelTypes> read_kernel_types() {
  KernelTypes types(btf__parse_raw(btf_path), btf__free);
  if (!types) {
    return fail_errno(
        fmt::format("cannot read the kernel's BTF in {}; a newer libbpf may be needed", btf_path));
  }
  return types;
}

bool has_typed_casts(const KernelTypes &types) {
  return has_target(types.get(), "bpf_rdonly_cast");
}

Result<HookChoice> choose_hooks(const KernelTypes &types, const bpf_object *object, HookSet set,
                                bool may_use_module) {
  Chooser chooser(types.get());
  HookChoice &choice = chooser.choice;
  choice.has_path_hooks = has_target(types.get(), "security_path_unlink");
  if (set == HookSet::inlined) {
    if (auto allowed = check_trampolines(types.get()); !allowed) {
      return fail(allowed.error());
    }
    choice.module_gates = may_use_module && module_gates_work(types.get());
  }
  const auto is_wanted = [&](const Hook &row) {
    return row.set.value_or(set) == set &&
           row.path_hooks.value_or(choice.has_path_hooks) == choice.has_path_hooks;
  };
  for (bpf_program *program = nullptr;
       (program = bpf_object__next_program(object, program)) != nullptr;) {
    const char *name = bpf_program__name(program);
    const auto row = std::ranges::find(all_hooks(), name, &Hook::name);
    if (row == all_hooks().end() && !is_iterator(program) &&
        std::ranges::count(call_bodies, std::string_view(name)) == 0) {
      return fail(fmt::format("the program {} has no row in the table of hooks; add it to "
                              "userspace/kernel/hook_table.cpp",
                              name));
    }
    if (row != all_hooks().end() && is_wanted(*row)) {
      chooser.place(program, *row);
    }
  }
  for (const Hook &row : all_hooks()) {
    if (!row.entry_point.empty() && is_wanted(row)) {
      chooser.place_on_entry(row);
    }
  }
  return std::move(choice);
}

} // namespace bulkhead::kernel
