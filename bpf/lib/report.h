// The start and the end of every hook's event: judge, enforce, then report.
#ifndef BULKHEAD_LIB_REPORT_H
#define BULKHEAD_LIB_REPORT_H

#include "lib/deliver.h"
#include "lib/enforce.h"
#include "lib/exceptions.h"
#include "lib/gates.h"
#include "lib/work.h"

// Starts an event of the current task. Returns 0 if its sandbox is gone.
SHARED int start_event(struct event *e, const struct bh_label *label, u32 kind, u32 operation,
                       u32 stage) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!e || !box) {
    return 0;
  }
  e->stage = stage;
  e->assignment = assignment_of(box);
  e->evidence.kind = kind;
  e->evidence.facts =
      bh_if(label->phase == BH_SETUP, BH_F_SETUP) | bh_if(label->unconfined, BH_F_UNCONFINED);
  e->head.operation = operation;
  e->head.slot = label->slot;
  e->head.sandbox_id = label->sandbox_id;
  e->head.outcome_known = 1;
  return 1;
}

INLINE struct work *begin(const struct bh_label *label, u32 kind, u32 operation, u32 stage) {
  struct work *w = claim_work();
  if (w && !start_event(&w->event, label, kind, operation, stage)) {
    release_work(w);
    return NULL;
  }
  return w;
}

INLINE void set_result(struct event *e, s64 result) {
  e->head.error = result < 0 ? (s32)-result : 0;
}

// A gate that denies also reports. This tells the hooks that follow in the same call to stay quiet.
INLINE u32 current_call_number(void) {
  const struct pt_regs *regs = (const struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
  return call_number(regs) + 1;
}

INLINE bool was_denied(const struct bh_label *label) {
  return label->denied_call && label->denied_call == current_call_number() &&
         bpf_ktime_get_boot_ns() - label->denied_ns < BH_NS_PER_SECOND;
}

// For a gate that one call may pass more than once.
INLINE u32 gate_stage(const struct bh_label *label) {
  return was_denied(label) ? GATE | SILENT : GATE;
}

INLINE bool take_denial(struct bh_label *label) {
  const bool denied = was_denied(label);
  label->denied_call = 0;
  return denied;
}

enum conclusion { DENY = 1 << 0, VIOLATED = 1 << 1, REPORTABLE = 1 << 2 };

// Judges, enforces and reports the event. Returns a conclusion.
INLINE int settle(struct event *e, struct bh_sandbox *box) {
  const int ruling = decide(e, box->grants ? granted_verdicts(e) : 0);
  if (ruling == ENFORCE_UNLESS_EXCEPTED) {
    name_own_program(e);
    place_aspects(e);
    apply_exceptions(e, box);
  }
  if (ruling != LET_BE) {
    enforce(e, box);
  }
  const u32 kind = e->evidence.kind;
  const u8 enforced = e->head.enforced;
  // Set-up is recorded. Until the profile is known, a write to own storage may yet be denied.
  const bool reportable = e->verdict || (e->evidence.facts & BH_F_WATCHED) ||
                          (kind != BH_READ && !(e->evidence.facts & BH_F_OWN)) ||
                          (kind == BH_WRITE && (e->assignment & BH_ASSIGNMENT_PENDING));
  const bool wanted = enforced || (reportable && !(e->stage & ONLY_IF_ENFORCED));
  if (wanted && !(e->stage & SILENT) && admit_event(e, box)) {
    describe_actor(e);
    if (kind != BH_EXIT) {
      name_programs(e);
      add_context(e);
      add_arguments(e);
    }
    deliver(e, box);
  }
  return (enforced & BH_BLOCKED ? DENY : 0) | (reportable ? REPORTABLE : 0) |
         (e->verdict & BH_V_VIOLATIONS ? VIOLATED : 0);
}

// The same for a hook that can signal its task. It releases the memory.
SHARED int conclude(struct work *w, struct bh_label *label) {
  if (!w) {
    return 0;
  }
  struct event *e = &w->event;
  struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!box) {
    release_work(w);
    return 0;
  }
  const int conclusion = settle(e, box);
  const u8 enforced = e->head.enforced;
  if ((enforced & BH_DOOMED) && e->task == bpf_get_current_task()) {
    bpf_send_signal(SIGKILL);
  }
  if (enforced & BH_BLOCKED) {
    label->denied_call = current_call_number();
    label->denied_ns = bpf_ktime_get_boot_ns();
  }
  release_work(w);
  return conclusion;
}

// Lets the kernel count repeats of this event, which `what` tells from others of its kind.
SHARED int set_act(struct event *e, u64 what) {
  const struct bh_sandbox *box = e ? sandbox_at(e->head.slot, e->head.sandbox_id) : NULL;
  if (box) {
    const u64 how =
        bh_mix(0, e->evidence.facts) + ((u64)e->head.error << 40) + ((u64)e->head.operation << 32);
    e->head.act = act_key(box, e->assignment, bh_mix(bh_mix(how, e->head.of.act.value), what));
  }
  return 0;
}

INLINE int abandon(struct work *w) {
  release_work(w);
  return 0;
}

#endif
