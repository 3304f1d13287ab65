#include "daemon/latecomers.hpp"

#include "host/running_programs.hpp"
#include "schema/loss.hpp"

namespace bulkhead::daemon {

Latecomers::Latecomers(kernel::Sensor &sensor, Pipeline &pipeline, host::Roots roots,
                       std::shared_ptr<const Fd> wake)
    : sensor_(sensor), pipeline_(pipeline), roots_(std::move(roots)),
      worker_(std::move(wake), 1024) {}

void Latecomers::look(std::shared_ptr<const policy::Policy> policy, std::vector<std::string> pids,
                      std::uint32_t uid) {
  if ((policy->head().profile_flags & BH_P_BY_PROGRAM) == 0) {
    return;
  }
  const auto job = [this, roots = roots_, policy = std::move(policy), pids = std::move(pids)] {
    return [this, programs = host::find_selected(roots, *policy, pids)] {
      for (const host::RunningProgram &program : programs) {
        sensor_.knowledge().set_program(program.pid, program.start_ticks, program.name);
      }
      if (const Result<> adopted = programs.empty() ? Result<>() : sensor_.adopt(); !adopted) {
        pipeline_.process_loss(
            make_loss(programs.size(), "running programs", adopted.error().message));
      }
      for (const host::RunningProgram &program : programs) {
        sensor_.knowledge().set_program(program.pid, program.start_ticks, "");
      }
    };
  };
  if (!worker_.submit(job, {.owner = uid, .id = uid})) {
    pipeline_.process_loss(
        make_loss(1, "running programs", "too many of one user's are waiting to be looked at"));
  }
}

void Latecomers::settle(std::uint64_t patience_ns) {
  worker_.wait_until_idle(patience_ns);
  worker_.collect();
}

} // namespace bulkhead::daemon
