#include "kernel/startup.hpp"

#include <sys/random.h>

#include <algorithm>
#include <atomic>

#include <bpf/bpf.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "kernel/self_test.hpp"

namespace bulkhead::kernel {
namespace {

std::uint64_t random_word() {
  std::uint64_t word = 0;
  return getrandom(&word, sizeof(word), 0) == sizeof(word) ? word : read_clock_ns();
}

Result<> prepare_state(KernelHalf &half) {
  auto state = map_array<bh_state>(half.programs->map_fd("state"), 1);
  if (!state) {
    return fail(state.error());
  }
  half.state = std::move(*state);
  bh_state &now = half.state[0];
  now.wall_clock_ns = read_clock_ns(CLOCK_REALTIME) - read_clock_ns();
  if (!half.programs->took_over()) {
    bpf_map_info labels{};
    std::uint32_t size = sizeof(labels);
    if (bpf_obj_get_info_by_fd(half.programs->map_fd("labels"), &labels, &size) != 0) {
      return fail_errno("cannot describe the label map");
    }
    now.label_map_id = labels.id;
    now.seed = random_word();
    // Fewer than one id is used each microsecond, so a later start never repeats one.
    now.next_id = read_clock_ns() / 1000;
  }
  auto room = Room::open(*half.programs, now);
  if (!room) {
    return fail(room.error());
  }
  half.room = std::move(*room);
  half.banks =
      std::make_shared<Banks>(half.programs->inner_maps("profiles"),
                              half.programs->inner_maps("tables"), half.state, half.room->slots());
  auto ring = Ring::open(half.programs->map_fd("events"));
  if (!ring) {
    return fail(ring.error());
  }
  half.ring = std::move(*ring);
  return {};
}

Result<> self_test(KernelHalf &half) {
  Programs &programs = *half.programs;
  const SensorOptions &options = half.options;
  const std::atomic_ref probing(half.state[0].probing);
  probing = 1;
  // Its process is the sensor's child, which may be outside the scope.
  const std::vector<Fd> links =
      options.scope_level != 0 ? programs.lend_to(options.own_cgroup) : std::vector<Fd>();
  const Result<bool> gates_deny = run_self_test(
      {programs.map_fd("labels"), programs.map_fd("probe_answers"), programs.options().instance,
       options.state_dir, options.own_cgroup + "/cgroup.procs"},
      programs.hooks());
  probing = 0;
  if (!gates_deny) {
    return fail(gates_deny.error());
  }
  const HookSet set = programs.options().set;
  for (const HookStatus &hook : programs.hooks()) {
    if (!hook.failure.empty() && hook.row->need == Need::required) {
      return fail(
          fmt::format("the {} hook set failed its self-test at {}: {}; the sensor must be "
                      "able to fork, execute itself, and write to its state folder and to cgroupfs",
                      name_of(set), hook.target, hook.failure));
    }
  }
  if (set == HookSet::inlined && !*gates_deny) {
    return fail(
        "the inline hook set attached but could not deny an operation; use --hooks tracepoint");
  }
  return {};
}

// Until here, programs that persist from an earlier start have stayed in charge, with their own
// policy, scope and queue of events.
Result<> take_charge(KernelHalf &half) {
  if (auto surveyed = half.programs->scan("scan_survey"); !surveyed) {
    return fail(surveyed.error());
  }
  const std::atomic_ref in_charge(half.state[0].instance);
  half.banks->flip();
  const std::uint32_t previous = in_charge.exchange(half.programs->options().instance);
  half.ring->hold(); // makes room for the descriptions
  Result<> adopted = adopt_tasks(half, false);
  if (!adopted) {
    in_charge.store(previous);
    half.banks->flip();
  }
  half.ring->hold();
  return adopted;
}

std::uint64_t count_unread(const Pins &pins) {
  std::uint64_t count = 0;
  for (const std::filesystem::path &maps : pins.other_maps()) {
    const Fd events(bpf_obj_get((maps / "events").c_str()));
    if (const auto ring = Ring::open(events.get())) {
      (*ring)->hold();
      count += (*ring)->take_held().size();
    }
  }
  return count;
}

Result<> bring_up(KernelHalf &half, HookSet set, const SensorOptions &options,
                  const CompiledPolicy &policy) {
  half.options = options;
  const Pins pins(options.state_dir);
  const auto instance = static_cast<std::uint32_t>(random_word() | 1);
  const LoadOptions wanted{set,
                           options.seccomp_hook,
                           options.ring_bytes,
                           instance,
                           options.scope_id,
                           options.scope_level,
                           options.kills_per_minute,
                           options.dry_run,
                           options.every_hook ? UINT64_MAX
                                              : (options.dry_run ? 0 : policy.head.enforced_kinds)};
  auto loaded = load_programs(wanted, pins);
  if (!loaded) {
    return fail(loaded.error());
  }
  const bool follows_another_version = pins.exist() && !loaded->took_over;
  half.programs = std::make_unique<Programs>(wanted, std::move(*loaded));
  Result<> ready = prepare_state(half);
  ready = ready ? half.programs->attach(options.scope_cgroup) : ready;
  ready = ready ? self_test(half) : ready;
  ready = ready ? half.banks->stage(policy) : ready;
  ready = ready && options.persist ? half.programs->pin(pins) : ready;
  ready = ready ? take_charge(half) : ready;
  if (!ready) {
    static_cast<void>(pins.drop(instance)); // the first failure is the one to report
    return ready;
  }
  if (follows_another_version) {
    half.predecessor = {pins, options.persist, count_unread(pins)};
  } else {
    drop_earlier_programs(pins, instance, options.persist);
  }
  return {};
}

} // namespace

// The hooks are attached first, so a pass can only miss what forked from a task it had yet to
// reach. One that runs out of slots, or of room in the ring, has lost nothing: the next goes on.
Result<> adopt_tasks(KernelHalf &half, bool repair_only) {
  constexpr int most_passes = 8;
  bh_state &state = half.state[0];
  const std::atomic_ref unslotted(state.lost[BH_LOST_SLOT]);
  const std::atomic_ref untold(state.lost[BH_LOST_LIFECYCLE]);
  state.repairing = repair_only ? 1 : 0;
  for (int pass = 0, extra = 0; pass < most_passes + extra; pass++) {
    state.adopted = 0;
    const std::uint64_t unslotted_before = unslotted;
    const std::uint64_t untold_before = untold;
    if (auto scanned = half.programs->scan("scan_adopt"); !scanned) {
      return fail(scanned.error());
    }
    const bool needs_slots = unslotted != unslotted_before && half.room->can_grow();
    if (needs_slots) {
      if (Result<> grown = half.room->provide_for(2 * std::size_t{state.slots}); !grown) {
        return grown;
      }
      unslotted = unslotted_before;
    }
    if (needs_slots || (untold != untold_before && extra < BH_MAX_SANDBOXES / BH_CHUNK_SLOTS)) {
      untold = untold_before;
      half.ring->hold();
      extra++;
    } else if (std::atomic_ref(state.adopted).load() == 0) {
      break;
    }
  }
  return {};
}

Result<> wake_hooks_for(const bh_policy_head &policy, KernelHalf &half) {
  Programs &programs = *half.programs;
  if (half.options.dry_run || std::ranges::none_of(programs.hooks(), [&](const HookStatus &hook) {
        return hook.wakes_for(policy.enforced_kinds);
      })) {
    return {};
  }
  programs.load_dormant(policy.enforced_kinds);
  Result<> ready = programs.attach(half.options.scope_cgroup);
  ready = ready && half.options.persist ? programs.pin(Pins(half.options.state_dir)) : ready;
  return ready ? self_test(half) : ready;
}

void drop_earlier_programs(const Pins &pins, std::uint32_t instance, bool are_replaced) {
  const Result<> dropped =
      are_replaced ? pins.drop_all_but(instance) : (pins.exist() ? pins.release() : Result<>());
  if (!dropped) {
    spdlog::warn("{}", dropped.error().message);
  }
}

std::vector<std::uint64_t> persisted_profiles(const std::string &state_dir) {
  const Pins pins(state_dir);
  const auto state = map_array<bh_state>(Fd(bpf_obj_get((pins.maps() / "state").c_str())).get(), 1);
  const InnerMaps banks{"profiles",
                        std::make_shared<Fd>(bpf_obj_get((pins.maps() / "profiles").c_str()))};
  const Fd profiles = state ? banks.get((*state)[0].bank % 2) : Fd();
  std::vector<std::uint64_t> names;
  bh_profile profile{};
  for (std::uint32_t index = 0; bpf_map_lookup_elem(profiles.get(), &index, &profile) == 0;
       index++) {
    names.push_back(profile.name_hash);
  }
  return names;
}

Result<KernelHalf> start_kernel_half(const SensorOptions &options, const CompiledPolicy &policy) {
  if (auto possible = check_prerequisites(); !possible) {
    return fail(possible.error());
  }
  KernelHalf half;
  Result<> started =
      bring_up(half, options.hooks == "tracepoint" ? HookSet::tracepoint : HookSet::inlined,
               options, policy);
  if (!started && options.hooks == "auto") {
    const Ring::Messages held =
        half.ring && half.programs->took_over() ? half.ring->take_held() : Ring::Messages();
    half = KernelHalf();
    half.inline_failure = started.error().message;
    started = bring_up(half, HookSet::tracepoint, options, policy);
    if (started) {
      half.ring->put_first(held);
    }
  }
  if (!started) {
    return fail(started.error());
  }
  return half;
}

} // namespace bulkhead::kernel
