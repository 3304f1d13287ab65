#include "daemon/daemon.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include <array>
#include <csignal>
#include <random>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "base/clock.hpp"
#include "base/version.hpp"
#include "daemon/process.hpp"
#include "daemon/sensor_options.hpp"
#include "schema/fields.hpp"
#include "schema/loss.hpp"

namespace bulkhead::daemon {
namespace {

constexpr std::uint64_t tick_ns = 250 * millisecond_ns;
constexpr std::uint64_t response_poll_ns = millisecond_ns;
// For what is looked up inside the sandboxes that were running, such as the links in deny.exec.
constexpr std::uint64_t adoption_ns = 2 * second_ns;

} // namespace

pb::Record Daemon::sensor_record(pb::Sensor::State state) const {
  pb::Record record;
  record.set_time_ns(read_clock_ns());
  pb::Sensor &sensor = *record.mutable_sensor() = description_;
  sensor.set_state(state);
  outlets_->describe(sensor);
  for (const auto &[name, value] :
       {std::pair{"sandboxes", static_cast<std::uint64_t>(pipeline_->live_sandboxes())},
        {"kernel_blocks", sensor_->blocks()},
        {"search_queries_blocked", pipeline_->quiet_blocks()},
        {"programs_not_hashed", digests_->failures()},
        {"kernel_kills", sensor_->kills()}}) {
    pb::Counter &counter = *sensor.add_counters();
    counter.set_name(name);
    counter.set_value(value);
  }
  if (state == pb::Sensor::STARTED && marker_->left_by_last_run()) {
    sensor.set_unclean_stop_unix_ns(marker_->left_by_last_run()->alive_unix_ns);
  }
  return record;
}

void Daemon::announce_policy() {
  const LoadedPolicy &policy = reloader_->policy();
  std::vector<std::string> gaps = sensor_->not_covered();
  std::vector<std::string> asked_for =
      host::unmeasurable(paths_.roots, paths_.scope, *policy.compiled);
  std::vector<std::string> blocking = policy.compiled->blocking_rules();
  for (const kernel::HookStatus &hook : sensor_->hooks()) {
    outlets_->set_hook(hook.name, hook.failure.empty());
    std::erase_if(blocking, [&hook](const std::string &id) {
      return hook.failure.empty() && std::ranges::count(hook.row->blocks, id) != 0;
    });
  }
  if (sensor_->hook_set() == kernel::HookSet::tracepoint && !blocking.empty()) {
    asked_for.push_back(
        fmt::format("block is not enforced by the tracepoint hook set: {} will only alert",
                    fmt::join(blocking, ", ")));
  }
  if (!policy.gap.empty()) {
    asked_for.push_back(policy.gap);
  }
  for (const std::string &gap : asked_for) {
    if (std::ranges::count(description_.not_covered(), gap) == 0) {
      spdlog::warn("{}", gap);
    }
    gaps.push_back(gap);
  }
  description_.mutable_not_covered()->Assign(gaps.begin(), gaps.end());
  refresh_accounts();
  pipeline_->process_policy(policy);
}

void Daemon::refresh_accounts() {
  const bh_policy_head &head = reloader_->policy().compiled->head();
  observer_->refresh_accounts((head.profile_flags & BH_P_USES_HOME) != 0);
  pipeline_->pass_on_accounts();
}

// `default` usually holds a sandbox to less, or to something else, than the profile that it had.
void Daemon::warn_of_fallen(const std::vector<Finding> &before) {
  std::map<std::uint64_t, std::string_view> earlier;
  for (const Finding &sandbox : before) {
    earlier[sandbox.sandbox_id] = sandbox.text(field::sandbox_profile);
  }
  std::map<std::string_view, std::size_t> fallen;
  for (const Finding &sandbox : pipeline_->engine().sandboxes()) {
    const std::string_view was = earlier[sandbox.sandbox_id];
    if (sandbox.text(field::sandbox_profile) == policy::default_profile_name && !was.empty() &&
        was != policy::default_profile_name) {
      fallen[was]++;
    }
  }
  for (const auto &[profile, count] : fallen) {
    const std::string warning =
        fmt::format("the reload moved {} live {} from the profile {} to `default`", count,
                    count == 1 ? "sandbox" : "sandboxes", profile);
    spdlog::warn("{}", warning);
    description_.add_policy_warnings(warning);
  }
}

void Daemon::take_notices() {
  for (const bh_notice &notice : sensor_->take_notices()) {
    if (notice.type == BH_MSG_QUESTION) {
      desk_->answer(notice);
    } else {
      latecomers_->look(reloader_->policy().compiled, {std::to_string(notice.pid)}, notice.uid);
    }
  }
}

control::Handlers Daemon::handlers() {
  return {
      .is_sandboxed = [this](int pidfd) { return sensor_->is_sandboxed(pidfd); },
      .sandboxes = [this] { return pipeline_->engine().sandboxes(); },
      .status =
          [this] { return pipeline_->engine().describe(sensor_record(pb::Sensor::HEARTBEAT)); },
      .kill = [this](std::uint64_t id) { return pipeline_->obey(id, Action::kill); },
      .thaw = [this](std::uint64_t id) { return responder_->thaw(id); },
      .reload = [this](const std::function<void(Result<>)> &done) { reload(done); },
      .refresh = [this](const std::function<void()> &done) { reloader_->refresh(done); },
      .find_profile =
          [this](const std::string &name) -> Result<std::shared_ptr<const policy::Profile>> {
        std::vector<std::string> names;
        for (const auto &profile : reloader_->policy().compiled->profiles()) {
          if (profile->name == name) {
            return profile;
          }
          names.push_back(profile->name);
        }
        const bool is_shipped = reloader_->policy().compiled->is_shipped_profile(name);
        return fail(
            fmt::format(
                "the sensor has no profile named '{}'; it has {}{}", name, fmt::join(names, ", "),
                is_shipped ? ". A shipped profile applies only through one that extends it" : ""),
            Status::invalid);
      },
      .may_use = [this](std::uint32_t uid, auto profile,
                        auto done) { desk_->may_use(uid, std::move(profile), std::move(done)); },
      .other =
          [this](const auto &talk, const auto &request, const auto &reply) {
            if (request.verb() == "audit" && talk->is_root && !talk->goes_on) {
              return auditor_->begin(request.argument(), reply);
            }
            desk_->serve(talk, request, reply);
          },
      .scope = paths_.scope.path,
  };
}

Result<> Daemon::start() {
  prepare_process();
  auto signals = take_signals();
  if (!signals) {
    return fail(signals.error());
  }
  signals_ = std::move(*signals);
  if (settings_.watch_rules) {
    rules_watch_.emplace(settings_.rules);
  }
  // In the order that gives the most useful complaint: the policy, privilege, then the rest.
  auto reloader = Reloader::open(settings_, kernel::persisted_profiles(settings_.state_dir));
  if (!reloader) {
    return fail(reloader.error());
  }
  reloader_ = std::move(*reloader);
  if (auto possible = kernel::check_prerequisites(); !possible) {
    return possible;
  }
  auto paths = host::find_paths({settings_.proc_root, settings_.cgroup_root, settings_.host_root},
                                settings_.scope);
  if (!paths) {
    return fail(paths.error());
  }
  paths_ = std::move(*paths);
  auto server = control::Server::open(settings_.state_dir, handlers());
  if (!server) {
    return fail(server.error());
  }
  server_ = std::move(*server);
  auto outlets = Outlets::open(settings_);
  if (!outlets) {
    return fail(outlets.error());
  }
  outlets_ = std::move(*outlets);
  auto sensor =
      kernel::Sensor::start(sensor_options(settings_, paths_), reloader_->policy().for_kernel());
  if (!sensor) {
    return fail(sensor.error());
  }
  sensor_ = std::move(*sensor);
  reloader_->connect({.banks = sensor_->banks(),
                      .take_lost_moves = [this] { return sensor_->take_lost_moves(); },
                      .catch_up = [this] { pipeline_->catch_up(); },
                      .activate = [this](bool from_files) { switch_policy(from_files); },
                      .refuse = [this](const Error &error) { refuse_policy(error); }});
  marker_.emplace(settings_.state_dir);
  if (!sensor_->inline_failure().empty()) {
    spdlog::info("using the tracepoint hook set: {}", sensor_->inline_failure());
  }
  for (const kernel::HookStatus &hook : sensor_->hooks()) {
    if (!hook.failure.empty()) {
      spdlog::warn("not covered: {}", kernel::cost_of(hook));
    }
  }

  observer_.emplace(paths_.roots, paths_.mount, paths_.scope,
                    Census{.tasks = [this] { return sensor_->tasks(); },
                           .totals = [this](std::uint64_t id) { return sensor_->totals(id); },
                           .have_run = [this] { return sensor_->have_run(); }});
  responder_.emplace(
      response::ResponderOptions{
          .bounds = {paths_.mount.path, paths_.scope.path, paths_.own_cgroup},
          .dry_run = settings_.dry_run,
          .can_block = sensor_->hook_set() == kernel::HookSet::inlined,
          .kills_per_minute = settings_.kills_per_minute},
      *sensor_);
  wake_ = std::make_shared<const Fd>(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  digests_.emplace(paths_.roots, wake_);
  pipeline_.emplace(Pipeline::Parts{*sensor_, *observer_, *digests_, *responder_, *outlets_,
                                    *server_, refusals_, *reloader_,
                                    own_cgroups(settings_.state_dir, paths_.own_cgroup)});
  auto answers = control::Answers::open(settings_.state_dir);
  if (!answers) {
    return fail(answers.error());
  }
  desk_.emplace(Desk::Parts{*sensor_, *pipeline_, *outlets_, *reloader_, refusals_, paths_.roots,
                            [this] { return sensor_record(pb::Sensor::STARTED); }},
                std::move(*answers), wake_);
  latecomers_.emplace(*sensor_, *pipeline_, paths_.roots, wake_);
  auditor_.emplace(pipeline_->engine(), paths_, wake_);
  std::random_device random;
  host::describe_host(paths_.roots, description_);
  description_.set_version(version);
  description_.set_run_id(
      fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random()));
  description_.set_hooks(std::string(name_of(sensor_->hook_set())));
  for (const auto &[key, value] : settings_.tags) {
    pb::Label &tag = *description_.add_tags();
    tag.set_key(key);
    tag.set_value(value);
  }
  description_.set_dry_run(settings_.dry_run);
  description_.set_scope(settings_.scope.empty() ? "" : paths_.scope.path);
  pipeline_->process_clock(false);
  at_stake_.alive_unix_ns = static_cast<std::int64_t>(read_clock_ns(CLOCK_REALTIME));
  marker_->update(at_stake_);
  marker_->flush();
  announce_policy();
  latecomers_->look(reloader_->policy().compiled, {});
  latecomers_->settle(second_ns);
  pipeline_->process(sensor_record(pb::Sensor::STARTED));
  report_unclean_stop();
  next_heartbeat_ns_ = read_clock_ns() + settings_.heartbeat_ns;
  settled_ns_ = read_clock_ns() + adoption_ns;
  shed_startup_memory();
  service_manager_.notify("READY=1");
  return {};
}

void Daemon::report_unclean_stop() {
  const RunMarker::State left = marker_->left_by_last_run().value_or(RunMarker::State());
  for (const auto &[count, what] :
       {std::pair{left.unreported_acts, "acts that waited to be reported"},
        {left.unwritten_records, unsent_records}}) {
    if (count != 0) {
      pipeline_->process_loss(make_loss(count, what, "the last run did not stop cleanly"));
    }
  }
}

void Daemon::reload(Reloader::Done done) {
  outlets_->reopen();
  reloader_->reload(std::move(done));
}

// Nothing comes between the kernel's switch and the engine's, whose assignments move the sandboxes.
void Daemon::switch_policy(bool from_files) {
  const std::vector<Finding> before =
      from_files ? pipeline_->engine().sandboxes() : std::vector<Finding>();
  sensor_->switch_policy();
  announce_policy();
  pipeline_->collect(read_clock_ns()); // adopts what the new policy selects
  if (from_files) {
    constexpr std::size_t most_warnings = 16;
    const std::vector<std::string> &warnings = reloader_->policy().compiled->warnings();
    description_.mutable_policy_warnings()->Assign(
        warnings.begin(),
        warnings.begin() + static_cast<std::ptrdiff_t>(std::min(warnings.size(), most_warnings)));
    warn_of_fallen(before);
    latecomers_->look(reloader_->policy().compiled, {});
    description_.clear_reload_error();
    pipeline_->process(sensor_record(pb::Sensor::RELOADED));
  }
  shed_startup_memory();
}

void Daemon::refuse_policy(const Error &error) {
  spdlog::error("{}; the last good policy stays in force", error.message);
  description_.set_reload_error(error.message);
  pipeline_->process(sensor_record(pb::Sensor::RELOAD_FAILED));
}

Result<> Daemon::stop() {
  service_manager_.notify("STOPPING=1");
  const std::uint64_t deadline_ns = read_clock_ns() + (2'000 * millisecond_ns);
  do { // kills in progress are seen through
    pipeline_->drain();
    pipeline_->follow_up();
  } while ((!pipeline_->ring_is_empty() || (responder_->busy() && usleep(2'000) == 0)) &&
           read_clock_ns() < deadline_ns);
  pipeline_->collect(read_clock_ns());
  pipeline_->flush();
  pipeline_->relieve_predecessor();
  digests_->settle(500 * millisecond_ns);
  pipeline_->release_held(true);
  observer_->settle(1'000 * millisecond_ns);
  pipeline_->follow_up(true);
  desk_->close();
  pipeline_->process_losses(true);
  pipeline_->process(sensor_record(pb::Sensor::STOPPED));
  pipeline_->release_held(true);
  const Result<> traces = outlets_->close_traces();
  pipeline_->process_losses(true);
  const Result<> destinations = outlets_->close_destinations();
  marker_->remove();
  return traces ? destinations : traces;
}

void Daemon::tick(std::uint64_t now_ns) {
  next_tick_ns_ = now_ns + tick_ns;
  pipeline_->collect(now_ns);
  pipeline_->drain(); // what a scan has just described
  if (sensor_->has_predecessor() && now_ns >= settled_ns_ && !pipeline_->engine().is_adopting()) {
    pipeline_->relieve_predecessor();
  }
  if (rules_watch_ && rules_watch_->has_changed(now_ns)) {
    reloader_->reload([](const Result<> &) {});
  }
  reloader_->tick(now_ns);
  desk_->tick(now_ns);
  auditor_->collect(now_ns);
  pipeline_->release_held(false);
  refresh_accounts();
  for (const std::uint64_t id : sensor_->doomed()) {
    responder_->finish_kill(id, now_ns);
  }
  pipeline_->process_losses(false);
  if (now_ns >= next_heartbeat_ns_ && settings_.heartbeat_ns != 0) {
    next_heartbeat_ns_ = now_ns + settings_.heartbeat_ns;
    pipeline_->process(sensor_record(pb::Sensor::HEARTBEAT));
  }
  // Budgets are sampled once a second, so idle sandboxes need no more ticks than that.
  if (pipeline_->is_active(now_ns) ||
      (pipeline_->live_sandboxes() > 0 && now_ns >= next_second_ns_)) {
    pipeline_->process_tick();
  }
  at_stake_.unwritten_records = outlets_->unwritten();
  if (now_ns >= next_second_ns_) {
    at_stake_.alive_unix_ns = static_cast<std::int64_t>(now_ns) + pipeline_->clock_offset_ns();
    next_second_ns_ = now_ns + second_ns;
    pipeline_->follow_up(true); // idle parsers are ended also when no sandbox is left
    // It tells the other outputs, and shows whether the failing one rejects every record.
    if (outlets_->loop_alive()) {
      next_heartbeat_ns_ = now_ns;
    }
    service_manager_.notify("WATCHDOG=1");
  }
}

bool Daemon::handle_signals() {
  signalfd_siginfo signal{};
  while (read(signals_.get(), &signal, sizeof(signal)) == sizeof(signal)) {
    if (signal.ssi_signo == SIGHUP) {
      reload([](const Result<> &) {});
    } else if (signal.ssi_signo == SIGUSR1) {
      outlets_->reopen();
    } else if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT ||
               signal.ssi_signo == SIGQUIT) {
      return false;
    }
  }
  return true;
}

// False when it is time to stop.
bool Daemon::wait_and_work() {
  std::array<pollfd, 6> sources = {{{sensor_->fd(), POLLIN, 0},
                                    {observer_->fd(), POLLIN, 0},
                                    {server_->fd(), POLLIN, 0},
                                    {reloader_->fd(), POLLIN, 0},
                                    {wake_->get(), POLLIN, 0},
                                    {signals_.get(), POLLIN, 0}}};
  const auto &[ring, observer, server, reloader, workers, signals] = sources;
  // With nothing going on, only the ticks that come once a second are needed.
  const std::uint64_t before_ns = read_clock_ns();
  const bool dozing = !pipeline_->is_active(before_ns);
  const std::uint64_t needed_ns =
      settings_.heartbeat_ns != 0 ? std::min(next_second_ns_, next_heartbeat_ns_) : next_second_ns_;
  const std::uint64_t due_ns = dozing ? std::max(next_tick_ns_, needed_ns) : next_tick_ns_;
  const std::uint64_t wait_ns =
      !pipeline_->ring_is_empty() ? 0
                                  : std::min(due_ns - std::min(due_ns, before_ns),
                                             responder_->busy() ? response_poll_ns : second_ns - 1);
  const timespec timeout{.tv_sec = 0, .tv_nsec = static_cast<long>(wait_ns)};
  sensor_->set_dozing(dozing);
  ppoll(sources.data(), sources.size(), &timeout, nullptr);
  sensor_->set_dozing(false);

  pipeline_->process_clock(true);
  pipeline_->drain();
  if (const std::uint64_t now_ns = read_clock_ns(); now_ns >= next_tick_ns_) {
    tick(now_ns);
  }
  if (reloader.revents != 0) {
    reloader_->collect();
  }
  if (workers.revents != 0) {
    eventfd_t ignored = 0;
    eventfd_read(wake_->get(), &ignored);
    desk_->collect();
    latecomers_->collect();
    auditor_->collect(read_clock_ns());
    pipeline_->release_held(false);
  }
  pipeline_->follow_up(observer.revents != 0);
  take_notices();
  if (server.revents != 0) {
    server_->serve();
  }
  at_stake_.unreported_acts = pipeline_->unreported();
  marker_->update(at_stake_);
  return signals.revents == 0 || handle_signals();
}

Result<> Daemon::run() {
  if (auto started = start(); !started) {
    return started;
  }
  while (wait_and_work()) {
  }
  return stop();
}

} // namespace bulkhead::daemon
