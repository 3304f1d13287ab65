// Chooses the hooks of one set that this kernel can have, and where each goes.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "kernel/hooks.hpp"

struct bpf_object;
struct bpf_program;
struct btf;

namespace bulkhead::kernel {

inline constexpr const char *btf_path = "/sys/kernel/btf/vmlinux";
inline constexpr std::string_view module_prefix = "bpf_lsm_";

// The programs that the hooks on entry points lead to; see bpf/events/call_exit.h.
inline constexpr std::array call_bodies = {"rare_call", "other_call"};

struct HookChoice {
  std::vector<HookStatus> hooks;
  bool has_path_hooks = false;
  bool module_gates = false;
};

using KernelTypes = std::shared_ptr<const btf>;
Result<KernelTypes> read_kernel_types();
bool has_typed_casts(const KernelTypes &types); // see bpf/lib/basics.h

Result<HookChoice> choose_hooks(const KernelTypes &types, const bpf_object *object, HookSet set,
                                bool may_use_module);

bool is_iterator(const bpf_program *program);
// As its section names it.
std::string written_target(const bpf_program *program);

} // namespace bulkhead::kernel
