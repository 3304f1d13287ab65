#include "host/running_programs.hpp"

#include <filesystem>
#include <map>

#include "base/folder.hpp"
#include "policy/compile/compiled.hpp"

namespace bulkhead::host {
namespace {

constexpr std::size_t max_pids = 1 << 22;

// As script_argument() in the kernel half.
std::string_view script_among(const std::vector<std::string_view> &arguments) {
  constexpr auto take_values = word_list("-r", "--require", "--import", "--loader", "-W", "-X");
  for (std::size_t at = 1; at < arguments.size() && arguments[at] != "-c" && arguments[at] != "-m";
       ++at) {
    if (arguments[at] != "run" && !arguments[at].starts_with('-')) {
      return arguments[at];
    }
    at += std::ranges::count(take_values, arguments[at]);
  }
  return {};
}

std::vector<std::string> names_of_program(const Folder &host, const Folder &process,
                                          const policy::Compiled &policy) {
  std::string program = process.link("exe");
  constexpr std::string_view replaced = " (deleted)";
  program.resize(program.size() - (program.ends_with(replaced) ? replaced.size() : 0));
  if (program.empty()) {
    return {};
  }
  std::vector<std::string> names;
  if ((policy.marks(BH_S_AGENT_PROGRAM, program, 0) & BH_A_INTERPRETER) != 0) {
    const std::string line = process.head("cmdline");
    if (const std::string_view script = script_among(split(line, '\0')); !script.empty()) {
      const std::string given =
          (std::filesystem::path(process.link("cwd")) / script).lexically_normal();
      if (const auto real = host.real_path(given)) {
        names = {given, *real};
      }
    }
  }
  names.push_back(program);
  // The name that it was called by is gone, but for its last level.
  names.push_back(join("/", trim(process.head("comm"))));
  return names;
}

} // namespace

std::vector<RunningProgram> find_selected(const Roots &roots, const policy::Policy &policy,
                                          std::vector<std::string> pids) {
  const Folder proc = Folder::open(roots.proc);
  const Folder host = Folder::open(roots.host);
  const policy::Compiled &compiled = policy.compiled();
  std::map<std::uint64_t, std::uint64_t> parents;
  std::map<std::uint64_t, RunningProgram> selected;
  for (const std::string &pid : pids.empty() ? proc.subfolders(max_pids) : std::move(pids)) {
    const Figure number = leading_number(pid);
    const Folder process = number ? proc.below(pid) : Folder();
    const std::string status = process.head("stat");
    const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
    constexpr std::size_t parent_at = 1;
    constexpr std::size_t start_at = 19;
    if (!number || fields.size() <= start_at) {
      continue;
    }
    parents[*number] = leading_number(fields[parent_at]).value_or(0);
    for (const std::string &name : names_of_program(host, process, compiled)) {
      if (compiled.marks(BH_S_PROGRAM, name, policy::no_profile) != 0) {
        selected.try_emplace(*number,
                             RunningProgram{static_cast<std::uint32_t>(*number),
                                            leading_number(fields[start_at]).value_or(0), name});
      }
    }
  }
  std::vector<RunningProgram> outermost;
  for (const auto &[pid, program] : selected) {
    std::uint64_t above = parents[pid];
    for (std::size_t left = parents.size(); left != 0 && above != 0 && !selected.contains(above);
         --left) {
      above = parents[above];
    }
    if (!selected.contains(above)) {
      outermost.push_back(program);
    }
  }
  return outermost;
}

} // namespace bulkhead::host
