#include "kernel/loader.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <functional>
#include <map>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/core.h>

#include "abi/wire.h"
#include "base/fd.hpp"
#include "kernel/hook_choice.hpp"
#include "kernel/security_module.hpp"
// The skeletons use the types above.
#include "sensor.skel.h"
#include "typed_sensor.skel.h"

namespace bulkhead::kernel {
namespace {

// libbpf reports only through a callback that takes no context.
std::string &libbpf_log() {
  thread_local std::string log;
  return log;
}

int keep_libbpf_warning(libbpf_print_level level, const char *format, va_list arguments) {
  char *text = nullptr;
  if (level == LIBBPF_WARN && vasprintf(&text, format, arguments) >= 0) {
    libbpf_log() += text;
    std::free(text);
  }
  return 0;
}

std::string refused_program(const std::string &log) {
  const std::string mark = "prog '";
  const std::size_t start = log.rfind(mark);
  return start == std::string::npos
             ? ""
             : log.substr(start + mark.size(),
                          log.find('\'', start + mark.size()) - start - mark.size());
}

// The verifier's objection is the line before its summary.
std::string refusal_reason(const std::string &log, int error_number) {
  const std::size_t summary = log.rfind("\nprocessed ");
  if (summary == std::string::npos || summary == 0 || log.compare(summary + 11, 2, "0 ") == 0) {
    return "refused by the kernel: " + describe_errno(error_number);
  }
  const std::size_t start = log.rfind('\n', summary - 1) + 1;
  return "refused by the verifier: " + log.substr(start, summary - start);
}

bool has_capability(int capability) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

HookStatus *hook_named(Loaded &loaded, const std::string &name) {
  const auto found = std::ranges::find(loaded.hooks, name, &HookStatus::name);
  return found == loaded.hooks.end() ? nullptr : &*found;
}

struct Refusal {
  std::string program; // empty for a map
  std::string reason;
};

static_assert(sizeof(sensor_bpf) == sizeof(typed_sensor_bpf) &&
              sizeof(*sensor_bpf::rodata) == sizeof(*typed_sensor_bpf::rodata));

// One of the two builds of the embedded object, of which some programs are loaded once.
class Object {
public:
  explicit Object(bool typed_casts)
      : skeleton_(typed_casts ? reinterpret_cast<sensor_bpf *>(typed_sensor_bpf__open())
                              : sensor_bpf__open()) {}
  Object(const Object &) = delete;
  Object &operator=(const Object &) = delete;

  // libbpf holds on to a copy of every program, which is megabytes.
  ~Object() { sensor_bpf__destroy(skeleton_); }

  explicit operator bool() const { return skeleton_ != nullptr; }
  sensor_bpf *operator->() const { return skeleton_; }

  void for_each_map(const std::function<void(bpf_map *, const std::string &)> &visit) const {
    for (bpf_map *map = nullptr; (map = bpf_object__next_map(skeleton_->obj, map)) != nullptr;) {
      // A pin's name may hold no dot, as that of a map made from a data section does.
      visit(map, map == skeleton_->maps.data_state ? "state" : bpf_map__name(map));
    }
  }

  // `prepare` says whether a program is wanted.
  std::optional<Refusal> load(Loaded &loaded, const std::function<bool(bpf_program *)> &prepare) {
    for (bpf_program *program = nullptr;
         (program = bpf_object__next_program(skeleton_->obj, program)) != nullptr;) {
      bpf_program__set_autoload(program, prepare(program));
    }
    int error = 0;
    std::vector<std::pair<bpf_map *, std::string>> new_maps;
    for_each_map([&](bpf_map *map, const std::string &name) {
      if (const auto known = loaded.maps.find(name); known == loaded.maps.end()) {
        new_maps.emplace_back(map, name);
      } else if (error == 0) {
        error = -bpf_map__reuse_fd(map, known->second->get());
      }
    });
    libbpf_log().clear();
    error = error != 0 ? error : -sensor_bpf__load(skeleton_);
    const std::string log = std::exchange(libbpf_log(), {});
    if (error != 0) {
      return Refusal{refused_program(log), refusal_reason(log, error)};
    }
    const auto copy = [&error](int fd) {
      Fd own(fcntl(fd, F_DUPFD_CLOEXEC, 0));
      error = own ? error : errno;
      return own;
    };
    for (const auto &[map, name] : new_maps) {
      loaded.maps[name] = std::make_shared<Fd>(copy(bpf_map__fd(map)));
    }
    for (bpf_program *program = nullptr;
         (program = bpf_object__next_program(skeleton_->obj, program)) != nullptr;) {
      if (bpf_program__autoload(program)) {
        loaded.programs[bpf_program__name(program)] = copy(bpf_program__fd(program));
      }
    }
    return error == 0 ? std::nullopt : std::optional(Refusal{"", describe_errno(error)});
  }

private:
  sensor_bpf *skeleton_;
};

// Aims the program of a live hook that has yet to be loaded.
bool prepare_hook(bpf_program *program, Loaded &loaded) {
  const HookStatus *hook = hook_named(loaded, bpf_program__name(program));
  if (hook == nullptr || !hook->is_live() || loaded.programs.contains(hook->name)) {
    return false;
  }
  if (hook->in_module) {
    bpf_program__set_type(program, BPF_PROG_TYPE_LSM);
    bpf_program__set_expected_attach_type(program, BPF_LSM_MAC);
    bpf_program__set_attach_target(program, 0, hook->target.c_str() + module_prefix.size());
  } else if (hook->target != written_target(program)) {
    bpf_program__set_attach_target(program, 0, hook->target.c_str());
  }
  return true;
}

// The program that entry points lead to is verified for the first of them.
bool prepare_call_body(bpf_program *program, const Loaded &loaded) {
  const auto first = std::ranges::find_if(loaded.hooks, [program](const HookStatus &hook) {
    return hook.leads_to == bpf_program__name(program) && hook.failure.empty();
  });
  return first != loaded.hooks.end() &&
         bpf_program__set_attach_target(program, 0, first->target.c_str()) == 0;
}

void load_entry_hook(HookStatus &hook, Loaded &loaded) {
  const int way = loaded.maps.at("to_" + hook.leads_to)->get();
  const auto instruction = [](std::uint8_t code, std::uint8_t to, std::uint8_t from, int operand) {
    return bpf_insn{.code = code, .dst_reg = to, .src_reg = from, .off = 0, .imm = operand};
  };
  const std::array tail_call = {instruction(BPF_LD | BPF_DW, BPF_REG_2, BPF_PSEUDO_MAP_FD, way),
                                instruction(0, 0, 0, 0),
                                instruction(BPF_ALU64 | BPF_MOV, BPF_REG_3, 0, 0),
                                instruction(BPF_JMP | BPF_CALL, 0, 0, BPF_FUNC_tail_call),
                                instruction(BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0),
                                instruction(BPF_JMP | BPF_EXIT, 0, 0, 0)};
  bpf_prog_load_opts options{};
  options.sz = sizeof(options);
  options.expected_attach_type = BPF_TRACE_FEXIT;
  options.attach_btf_id = hook.function_id;
  const int first = 0;
  const int body = loaded.programs.at(hook.leads_to).get();
  Fd program(bpf_map_update_elem(way, &first, &body, BPF_ANY) != 0
                 ? -1
                 : bpf_prog_load(BPF_PROG_TYPE_TRACING, hook.name.c_str(), "GPL", tail_call.data(),
                                 tail_call.size(), &options));
  if (program) {
    loaded.programs[hook.name] = std::move(program);
  } else {
    hook.failure = refusal_reason("", errno);
  }
}

// All of them or none.
void take_over_maps(const Pins &pins, Loaded &loaded) {
  loaded.took_over = std::ranges::all_of(pinned_maps, [&](const char *name) {
    loaded.maps[name] = std::make_shared<Fd>(bpf_obj_get((pins.maps() / name).c_str()));
    return static_cast<bool>(*loaded.maps[name]);
  });
  if (!loaded.took_over) {
    loaded.maps.clear();
  }
}

void configure(const Object &object, const LoadOptions &options, const HookChoice &kernel,
               Loaded &loaded) {
  const int cpus = std::max(libbpf_num_possible_cpus(), 1);
  bpf_map__set_max_entries(object->maps.work_pool, (2 * (cpus - 1)) + BH_WORK_TRIED);
  bpf_map__set_max_entries(object->maps.events, options.ring_bytes);
  if (loaded.took_over) {
    bpf_map__set_max_entries(object->maps.events, shape_of(*loaded.maps.at("events")).entries);
  }
  if (loaded.has_typed_casts) { // since the same version, looking a label up never fails
    bpf_map__set_max_entries(object->maps.label_copies, 1);
  }
  object.for_each_map([&loaded](bpf_map *map, const std::string &name) {
    if (const bpf_map *inner =
            bpf_map__type(map) == BPF_MAP_TYPE_ARRAY_OF_MAPS ? bpf_map__inner_map(map) : nullptr) {
      loaded.inner_shapes[name] = {bpf_map__type(inner), bpf_map__key_size(inner),
                                   bpf_map__value_size(inner), bpf_map__max_entries(inner),
                                   bpf_map__map_flags(inner)};
    }
  });
  const bool is_inline = options.set == HookSet::inlined;
  const HookStatus *checks =
      hook_named(loaded, is_inline ? "in_capability_check" : "tp_capability_check");
  const HookStatus *seccomp = hook_named(loaded, "in_seccomp");
  auto &constants = *object->rodata;
  constants.has_path_hooks = kernel.has_path_hooks;
  constants.seccomp_permits = seccomp != nullptr && seccomp->target == seccomp->row->renamed;
  constants.module_gates = loaded.module_gates;
  constants.has_last_word = loaded.module_gates && has_last_word(active_modules());
  constants.instance = options.instance;
  constants.scope_id = options.scope_id;
  constants.scope_level = options.scope_level;
  constants.kills_per_minute = options.kills_per_minute;
  constants.dry_run = options.dry_run;
  constants.ring_bytes = bpf_map__max_entries(object->maps.events);
  constants.inline_hooks = is_inline;
  constants.sees_capability_checks = checks != nullptr && checks->failure.empty();
}

void take_hooks(HookChoice &choice, const LoadOptions &options, Loaded &loaded) {
  loaded.hooks = std::move(choice.hooks);
  loaded.module_gates = choice.module_gates;
  for (HookStatus &hook : loaded.hooks) {
    hook.is_dormant =
        hook.row->only_enforces != 0 && (hook.row->only_enforces & options.enforced_kinds) == 0;
    if (hook.name == "in_seccomp" && !options.seccomp_hook && hook.failure.empty()) {
      hook.failure = "turned off by seccomp_hook";
    }
  }
}

// Gives the failure to the hooks that a refused program stands for. False if there are none, or the
// set cannot do without them.
bool leave_out(const Refusal &refusal, Loaded &loaded) {
  bool can_go_on = false;
  for (HookStatus &hook : loaded.hooks) {
    if (!refusal.program.empty() && hook.failure.empty() &&
        (hook.name == refusal.program || hook.leads_to == refusal.program)) {
      hook.failure = refusal.reason;
      can_go_on = hook.row->need != Need::required;
    }
  }
  return can_go_on;
}

} // namespace

Result<> check_prerequisites() {
  constexpr ino_t first_pid_namespace = 0xEFFFFFFC; // PROC_PID_INIT_INO
  const Fd map(bpf_map_create(BPF_MAP_TYPE_QUEUE, "bulkhead_check", 0, 4, 1, nullptr));
  if (!map && errno == ENOSYS) {
    return fail(
        "this kernel has no BPF; use one built with CONFIG_BPF_SYSCALL, version 6.1 or later");
  }
  if (!map || !(has_capability(CAP_SYS_ADMIN) || has_capability(CAP_PERFMON))) {
    return fail("no permission to load BPF programs; run as root, or with the capabilities "
                "CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN and CAP_SYS_ADMIN");
  }
  if (access(btf_path, R_OK) != 0) {
    return fail(fmt::format("this kernel has no BTF ({} is missing); use one built with "
                            "CONFIG_DEBUG_INFO_BTF=y, and mount /sys",
                            btf_path));
  }
  struct stat pid_namespace{};
  if (stat("/proc/self/ns/pid", &pid_namespace) == 0 &&
      pid_namespace.st_ino != first_pid_namespace) {
    return fail("the sensor must run in the host's PID namespace; start its container with "
                "--pid=host or hostPID: true");
  }
  return {};
}

Result<Loaded> load_programs(const LoadOptions &options, const Pins &pins) {
  libbpf_set_print(keep_libbpf_warning);
  Loaded loaded;
  HookChoice kernel;
  take_over_maps(pins, loaded);
  std::optional<Refusal> refusal;
  const Result<KernelTypes> types = read_kernel_types();
  if (!types) {
    return fail(types.error());
  }
  loaded.has_typed_casts = has_typed_casts(*types);
  do { // each round leaves out more
    Object object(loaded.has_typed_casts);
    if (!object) {
      return fail_errno("cannot open the embedded BPF object");
    }
    const HookStatus *refused = refusal ? hook_named(loaded, refusal->program) : nullptr;
    if (refused != nullptr && refused->in_module) { // the gates stay where they were
      loaded.module_refusal = refused->target + " was " + refusal->reason;
      loaded.hooks.clear();
    } else if (refusal && !leave_out(*refusal, loaded)) {
      break;
    }
    if (loaded.hooks.empty()) {
      auto choice = choose_hooks(*types, object->obj, options.set, loaded.module_refusal.empty());
      if (!choice) {
        return fail(choice.error());
      }
      take_hooks(kernel = std::move(*choice), options, loaded);
    }
    configure(object, options, kernel, loaded);
    refusal = object.load(loaded, [&loaded](bpf_program *program) {
      return is_iterator(program) || prepare_hook(program, loaded) ||
             prepare_call_body(program, loaded);
    });
  } while (refusal);
  if (refusal) {
    return fail(fmt::format("the {} hook set does not load: {} was {}; Bulkhead needs the BPF of "
                            "Linux 6.1 or later, not in lockdown=confidentiality",
                            name_of(options.set),
                            refusal->program.empty() ? "a map" : refusal->program,
                            refusal->reason));
  }
  for (HookStatus &hook : loaded.hooks) {
    if (!hook.leads_to.empty() && hook.is_live()) {
      load_entry_hook(hook, loaded);
    }
  }
  return loaded;
}

void load_dormant_hooks(Loaded &loaded, std::uint64_t enforced_kinds) {
  for (HookStatus &hook : loaded.hooks) {
    hook.is_dormant = hook.is_dormant && !hook.wakes_for(enforced_kinds);
  }
  std::optional<Refusal> refusal;
  do {
    Object object(loaded.has_typed_casts);
    refusal = !object ? Refusal{"", describe_errno(errno)}
                      : object.load(loaded, [&loaded](bpf_program *program) {
                          return prepare_hook(program, loaded);
                        });
  } while (refusal && leave_out(*refusal, loaded));
  for (HookStatus &hook : loaded.hooks) {
    if (refusal && hook.is_live() && !loaded.programs.contains(hook.name)) {
      hook.failure = refusal->reason;
    }
  }
}

} // namespace bulkhead::kernel
