#include "cli/run_settings.hpp"

#include <fcntl.h>

#include <array>
#include <bit>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "cli/output_settings.hpp"
#include "output/deliver/destination.hpp"

namespace bulkhead::cli {
namespace {

constexpr std::array<std::string_view, 3> hook_set_words = {"auto", "inline", "tracepoint"};

void read_trace_settings(const ConfigSection &top, daemon::Settings &settings) {
  top.path("record", settings.record);
  const ConfigSection rotation(top.find("record_rotation"), "record_rotation",
                               {"size", "age", "keep"});
  rotation.size("size", 0x1p12, 0x1p40, settings.record_rotate_bytes);
  rotation.duration("age", 1, 366 * 86400, settings.record_rotate_ns);
  rotation.count("keep", settings.record_keep_files);
  const ConfigSection flight(top.find("flight_recorder"), "flight_recorder", {"enabled", "quota"});
  flight.flag("enabled", settings.flight_recorder);
  flight.size("quota", 0x1p16, 0x1p40, settings.flight_quota_bytes);
}

void read_config_tree(const policy::Node &root, daemon::Settings &settings) {
  if (const policy::Node *profiles = root.find("sandboxes")) {
    profiles->refuse("this is a policy, not a configuration file; pass it with --rules");
  }
  const ConfigSection top(&root, "the configuration",
                          {"version",
                           "rules",
                           "scope",
                           "hooks",
                           "seccomp_hook",
                           "ring_buffer",
                           "dry_run",
                           "persist",
                           "kills_per_minute",
                           "state_dir",
                           "output",
                           "format",
                           "heartbeat",
                           "delivery",
                           "http",
                           "metrics",
                           "record",
                           "record_rotation",
                           "flight_recorder",
                           "proc_root",
                           "cgroup_root",
                           "host_root",
                           "watch_rules",
                           "events",
                           "tags"});
  if (const policy::Node *version = top.find("version");
      version != nullptr && version->scalar("version") != "1") {
    version->refuse("this release reads version 1, not " + policy::quote(version->text));
  }
  for (const policy::Node *item : top.list("rules")) {
    settings.rules.push_back(ConfigSection::path_of(*item, "an entry of rules"));
  }
  top.flag("watch_rules", settings.watch_rules);
  top.path("scope", settings.scope);
  top.word("hooks", hook_set_words, settings.hooks);
  top.flag("seccomp_hook", settings.seccomp_hook);
  top.size("ring_buffer", 0x1p16, 0x1p30, settings.ring_bytes);
  if (!std::has_single_bit(settings.ring_bytes)) {
    top.find("ring_buffer")->refuse("ring_buffer must be a power of two, such as 2MiB or 8MiB");
  }
  top.flag("dry_run", settings.dry_run);
  top.flag("persist", settings.persist);
  top.count("kills_per_minute", settings.kills_per_minute);
  top.path("state_dir", settings.state_dir);
  top.duration("heartbeat", 0.1, 86400, settings.heartbeat_ns);
  if (const policy::Node *metrics = top.find("metrics")) {
    const auto address = output::parse_host_port(metrics->scalar("metrics"));
    if (!address || address->port.empty()) {
      metrics->refuse("metrics must be HOST:PORT, such as 127.0.0.1:9464, not " +
                      policy::quote(metrics->text));
    }
    settings.metrics = metrics->text;
  }
  top.path("proc_root", settings.proc_root);
  top.path("cgroup_root", settings.cgroup_root);
  top.path("host_root", settings.host_root);
  read_output_settings(top, settings);
  read_trace_settings(top, settings);
}

Result<> read_config_file(const std::string &path, daemon::Settings &settings) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> block{};
  while (text.size() <= policy::max_policy_bytes) {
    const ssize_t got = file ? read(file.get(), block.data(), block.size()) : -1;
    if (got < 0) {
      return fail(fmt::format("cannot read the configuration {}: {}", path, describe_errno(errno)),
                  Status::invalid);
    }
    if (got == 0) {
      break;
    }
    text.append(block.data(), static_cast<std::size_t>(got));
  }
  try {
    const policy::NodePtr root = policy::parse_yaml(path, text);
    // More likely a failed copy than a wish for the defaults, which watch the whole host.
    if (root->kind == policy::Node::Kind::null && text.find('#') == std::string::npos) {
      throw policy::Invalid(path, "the configuration is empty; to run with the defaults, write "
                                  "`version: 1` in it or leave out --config");
    }
    read_config_tree(*root, settings);
  } catch (const policy::Invalid &invalid) {
    return fail(invalid.what(), Status::invalid);
  }
  return {};
}

} // namespace

Option output_option(RunFlags &flags) {
  return {"--output",
          "Send records to -, a file, journald, syslog+udp|tcp|tls://, http(s):// or "
          "elasticsearch+http(s)://",
          &flags.outputs, "DEST"};
}

Option events_option(RunFlags &flags) {
  return {"--events", "Also write plain events of these kinds, such as exec,connect,dns",
          &flags.events, "KIND,..."};
}

std::vector<Option> run_options(RunFlags &flags) {
  return {
      {"--config", "Read settings from this YAML file; flags win", &flags.config, "FILE"},
      {"--rules", "Add a policy file or folder to the shipped rules", &flags.rules, "PATH"},
      {"--scope", "Watch only this cgroup and those below it", &flags.scope, "CGROUP_DIR"},
      {"--hooks",
       "auto (the default), inline or tracepoint",
       &flags.hooks,
       "SET",
       {hook_set_words.begin(), hook_set_words.end()}},
      output_option(flags),
      events_option(flags),
      {"--format",
       "ecs, ocsf or text; by default text on a terminal, otherwise ecs",
       &flags.format,
       "FORMAT",
       {record_format_words.begin(), record_format_words.end()}},
      {"--record", "Write a trace that can be replayed", &flags.record, "FILE"},
      {"--state-dir",
       std::string("Holds the control socket, spools and incident traces; by default ") +
           default_state_dir,
       &flags.state_dir, "DIR"},
      {"--metrics", "Serve /metrics, /healthz and /livez", &flags.metrics, "HOST:PORT"},
      {"--dry-run", "Report responses without carrying them out", &flags.dry_run},
      {"--persist", "Keep enforcing after the sensor ends, until `bulkhead release`",
       &flags.persist},
      {"--proc-root", "Where the host's /proc is mounted", &flags.proc_root, "DIR"},
      {"--cgroup-root", "Where the host's cgroup v2 tree is mounted", &flags.cgroup_root, "DIR"},
      {"--host-root", "Where the host's / is mounted", &flags.host_root, "DIR"},
  };
}

Result<daemon::Settings> resolve(const RunFlags &flags) {
  daemon::Settings settings;
  settings.config = flags.config;
  if (!flags.config.empty()) {
    if (const Result<> read = read_config_file(flags.config, settings); !read) {
      return fail(read.error());
    }
  }
  const auto prefer = [](const auto &flag, auto &setting) {
    if (!flag.empty()) {
      setting = flag;
    }
  };
  prefer(flags.rules, settings.rules);
  prefer(flags.scope, settings.scope);
  prefer(flags.hooks, settings.hooks);
  prefer(flags.format, settings.output.format);
  prefer(flags.record, settings.record);
  prefer(flags.state_dir, settings.state_dir);
  prefer(flags.metrics, settings.metrics);
  prefer(flags.proc_root, settings.proc_root);
  prefer(flags.cgroup_root, settings.cgroup_root);
  prefer(flags.host_root, settings.host_root);
  settings.dry_run = settings.dry_run || flags.dry_run;
  settings.persist = settings.persist || flags.persist;
  settings.output.state_dir = settings.state_dir;
  // A destination that the file has too keeps its settings.
  const std::vector<output::OutputOptions> in_file = std::exchange(settings.output.outputs, {});
  for (const std::string &text : flags.outputs) {
    if (const auto destination = output::parse_destination(text); !destination) {
      return fail(destination.error());
    }
    const auto same = std::ranges::find(in_file, text, &output::OutputOptions::to);
    settings.output.outputs.push_back(same != in_file.end() ? *same
                                                            : output::OutputOptions{.to = text});
  }
  settings.output.outputs = flags.outputs.empty() ? in_file : settings.output.outputs;
  try {
    settings.output.events = flags.events.empty() ? settings.output.events : 0;
    for (const std::string &kinds : flags.events) {
      settings.output.events |= read_event_kinds(policy::Node::of_flag("--events", kinds));
    }
  } catch (const policy::Invalid &invalid) {
    return fail(invalid.what(), Status::invalid);
  }
  return settings;
}

} // namespace bulkhead::cli
