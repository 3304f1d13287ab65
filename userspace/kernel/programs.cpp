#include "kernel/programs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <fmt/core.h>

#include "kernel/hook_choice.hpp"

namespace bulkhead::kernel {
namespace {

bpf_prog_info info_of(const Fd &program) {
  bpf_prog_info info{};
  std::uint32_t size = sizeof(info);
  bpf_obj_get_info_by_fd(program.get(), &info, &size);
  return info;
}

} // namespace

Fd Programs::link(const HookStatus &hook, const std::string &cgroup) const {
  const int program = loaded_.programs.at(hook.name).get();
  if (!hook.leads_to.empty()) {
    bpf_link_create_opts options{};
    options.sz = sizeof(options);
    options.tracing.cookie = hook.entry;
    return Fd(bpf_link_create(program, 0, BPF_TRACE_FEXIT, &options));
  }
  if (!hook.cgroup_attachment) {
    return Fd(bpf_raw_tracepoint_open(nullptr, program));
  }
  const Fd folder(open(cgroup.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return Fd(bpf_link_create(program, folder.get(),
                            static_cast<bpf_attach_type>(*hook.cgroup_attachment), nullptr));
}

std::vector<Fd> Programs::lend_to(const std::string &cgroup) const {
  std::vector<Fd> links;
  for (const HookStatus &hook : loaded_.hooks) {
    if (hook.cgroup_attachment && hook.failure.empty()) {
      links.push_back(link(hook, cgroup));
    }
  }
  return links;
}

Result<> Programs::attach(const std::string &cgroup) {
  for (HookStatus &hook : loaded_.hooks) {
    if (hook.is_dormant || links_.contains(hook.name)) {
      continue;
    }
    if (hook.failure.empty()) {
      if (Fd made = link(hook, cgroup)) {
        links_.emplace(hook.name, std::move(made));
        continue;
      }
      hook.failure = "cannot attach: " + describe_errno(errno);
    }
    if (hook.row->need == Need::required) {
      return fail(fmt::format(
          "the {} hook set needs {}: {}; `bulkhead doctor` shows what this kernel offers",
          name_of(options_.set), hook.target, hook.failure));
    }
  }
  return {};
}

Result<> Programs::pin(const Pins &pins) {
  if (auto prepared = pins.prepare(options_.instance); !prepared) {
    return prepared;
  }
  for (const char *name : pinned_maps) {
    const auto path = pins.maps() / name;
    if (!loaded_.took_over && pinned_.insert(path).second &&
        (unlink(path.c_str()), bpf_obj_pin(map_fd(name), path.c_str())) != 0) {
      return fail_errno("cannot pin " + path.string());
    }
  }
  std::map<std::string, int> kept;
  for (const auto &[name, link] : links_) {
    kept[name] = link.get();
  }
  for (const std::string body : call_bodies) { // the kernel empties such a map once nobody holds it
    kept["to_" + body] = map_fd(("to_" + body).c_str());
  }
  for (const auto &[name, fd] : kept) {
    const auto path = pins.links(options_.instance) / name;
    if (pinned_.insert(path).second && bpf_obj_pin(fd, path.c_str()) != 0) {
      return fail_errno("cannot pin " + path.string());
    }
  }
  return {};
}

Result<std::string> Programs::scan(const std::string &name, std::uint32_t only_thread) {
  Fd &link = iterators_[name];
  if (!link) {
    bpf_iter_link_info which{};
    which.task.tid = only_thread;
    bpf_link_create_opts options{};
    options.sz = sizeof(options);
    options.iter_info = &which;
    options.iter_info_len = sizeof(which);
    link = Fd(bpf_link_create(loaded_.programs.at(name).get(), 0, BPF_TRACE_ITER, &options));
  }
  if (!link) {
    return fail_errno("cannot attach the task iterator " + name);
  }
  const Fd iterator(bpf_iter_create(link.get()));
  std::string output;
  std::array<char, 16384> buffer{};
  while (iterator) {
    const ssize_t size = read(iterator.get(), buffer.data(), buffer.size());
    if (size == 0) {
      return output;
    }
    if (size > 0) {
      output.append(buffer.data(), static_cast<std::size_t>(size));
    } else if (errno != EAGAIN && errno != EINTR) {
      break;
    }
  }
  return fail_errno("cannot run the task iterator " + name);
}

std::uint64_t Programs::missed_runs() const {
  std::uint64_t missed = 0;
  for (const auto &[name, program] : loaded_.programs) {
    missed += info_of(program).recursion_misses;
  }
  return missed;
}

std::uint64_t Programs::missed_entries() const {
  return info_of(loaded_.programs.at("new_task")).recursion_misses +
         info_of(loaded_.programs.at("cgroup_entry")).recursion_misses;
}

std::map<std::string, std::uint32_t> Programs::verified_instructions() const {
  std::map<std::string, std::uint32_t> counts;
  for (const auto &[name, program] : loaded_.programs) {
    counts[name] = info_of(program).verified_insns;
  }
  return counts;
}

int Programs::map_fd(const char *name) const {
  const auto found = loaded_.maps.find(name);
  return found == loaded_.maps.end() ? -1 : found->second->get();
}

} // namespace bulkhead::kernel
