// What a program is to the agent and behaviour rules: an agent, git, a package manager, a shell and
// so on. A role can excuse an act, so the sandbox must not be able to give one to a program of its
// own.
#ifndef BULKHEAD_EVENTS_EXEC_ROLES_H
#define BULKHEAD_EVENTS_EXEC_ROLES_H

#include "events/exec/words.h"
#include "lib/sandbox.h"
#include "lib/written.h"

enum { OPTIONS_SCANNED = 2048, OPTION_BYTES = 64 };
#define AGENT_ROLES (BH_A_AGENTS | BH_A_GIT | BH_A_LAUNCHER)
#define SYSTEM_ROLES (INSTALLING_ROLES | BH_A_RUNTIME | BH_A_ISOLATES)

// Whether a package manager may be what changed the file.
INLINE bool is_installed(struct event *e, const struct bh_sandbox *box,
                         const struct bh_place *place) {
  const u32 at = e->text_used;
  const bool installed = runs_image(box) && !set_view_path(e, BH_T_WORK, e->task, place, 1024) &&
                         (match_text(e, BH_S_SYSTEM, BH_T_WORK) & BH_M_SYSTEM) &&
                         !(origin_facts(e, place->dentry, BH_T_WORK) & BH_F_DROPPED);
  e->text_used = at;
  return installed;
}

// The roles that a file earns: by its name within its filesystem, which no mount changes, and only
// if it is as it was before the sandbox started. For some it is enough to have been installed.
SHARED u32 roles_of_file(struct event *e, const struct bh_place *place) {
  const struct bh_sandbox *box = e ? sandbox_at(e->head.slot, e->head.sandbox_id) : NULL;
  const struct inode *inode = place ? READ((const struct dentry *)place->dentry, d_inode) : NULL;
  if (!e || !box || !place || !inode) {
    return 0;
  }
  const u32 at = e->text_used;
  e->walk.root = (struct bh_place){0, 0};
  append_path(e, 0, place->dentry, 1024);
  const u32 roles = match_range(e, BH_S_AGENT_PROGRAM, at, e->text_used - at);
  e->text_used = at;
  if (changed_at_ns(inode) <= box->identity.start_ns + state.wall_clock_ns) {
    return roles & (AGENT_ROLES | SYSTEM_ROLES);
  }
  return (roles & SYSTEM_ROLES) && is_installed(e, box, place) ? roles & SYSTEM_ROLES : 0;
}

// The roles that the caller's name for a program claims. Those that it earns are added to *earned.
SHARED u32 roles_of_name(struct work *w, u64 name, u32 memory, u32 *earned) {
  if (!w || !earned || !name) {
    return 0;
  }
  struct event *e = &w->event;
  const u32 at = e->text_used;
  put_byte(e, '/');
  append_text(e, name, 1024, memory);
  const u32 claimed = match_range(e, BH_S_AGENT_PROGRAM, at, e->text_used - at);
  e->text_used = at;
  if ((claimed & (BH_A_AGENTS | INSTALLING_ROLES)) &&
      look_up(&w->lookup, AT_FDCWD, name, memory, FIND_LAST) && !w->lookup.tail) {
    *earned |= roles_of_file(e, &w->lookup.at);
  }
  return claimed & BH_A_AGENTS;
}

struct scanning_options {
  struct word_list *list;
  struct event *e;
};

static long option_step(u32 index, struct scanning_options *loop) {
  struct word_list *list = loop->list;
  struct event *e = loop->e;
  const u32 at = e->text_used;
  if (append_text(e, word_in(list, index + 1), OPTION_BYTES, USER_STRING) < 0) {
    return STOP;
  }
  put_byte(e, 0);
  // After a subcommand or a script, what follows `--` is another program's.
  if (list->text_limit && e->text_used == at + 3 && *text_at(e, at) == '-' &&
      *text_at(e, at + 1) == '-') {
    e->text_used = at;
    return STOP;
  }
  list->text_limit |= *text_at(e, at) != '-';
  list->found |= match_range(e, GO_ON, at, e->text_used - at);
  e->text_used = at;
  return CONTINUE;
}

// All that the policy says of the arguments, as far as any one of them.
SHARED u32 match_options(struct word_list *list, struct event *e) {
  if (!list || !e) {
    return 0;
  }
  match_byte(e, BH_S_AGENT_PROGRAM, 0);
  list->found = 0;
  list->text_limit = 0;
  struct scanning_options loop = {list, e};
  LOOP(OPTIONS_SCANNED, option_step, &loop);
  return list->found;
}

// Without a mount namespace or a seccomp filter of its own, it is in no inner sandbox.
INLINE bool is_unconfined(const struct bh_sandbox *box) {
  return box->identity.kind == BH_PROCESS_SANDBOX &&
         namespace_of(bpf_get_current_task(), BH_NS_MNT) == box->mnt_ns &&
         (box->has_seccomp || READ(current_address(), seccomp.mode) == 0);
}

INLINE bool is_network_socket(u64 fd) {
  const u16 family = READ(sock_of_fd(fd), __sk_common.skc_family);
  return family == AF_INET || family == AF_INET6;
}

// For a shell. Busybox is one only when it is called as one, or runs a script.
SHARED u64 stream_facts(struct event *e, u64 dentry) {
  return bh_if(e && is_network_socket(0) && is_network_socket(1) &&
                   (short_name((const struct dentry *)dentry) != WORD("busybox") ||
                    span_of(e, BH_T_PATH)->length ||
                    (match_text(e, BH_S_AGENT_PROGRAM, BH_T_SOURCE) & BH_A_SHELL)),
               BH_F_SHELL_ON_SOCKET);
}

struct role_work {
  struct word_list list;
  u32 earned;
};

// For the program that the event describes. Once it has started, the label keeps the result.
SHARED int find_roles(struct work *w, struct bh_label *label, u64 name, u32 stage) {
  const struct bh_sandbox *box = label ? sandbox_of(label) : NULL;
  if (!w || !box) {
    return 0;
  }
  struct event *e = &w->event;
  struct role_work *own = OWN(w, struct role_work);
  const u32 pid = bpf_get_current_pid_tgid() >> 32;
  const bool is_agent = box->identity.kind == BH_PROCESS_SANDBOX && pid == box->identity.main_pid;
  find_arguments(&own->list, stage == AFTER ? NULL : label);
  u32 claimed = match_text(e, BH_S_AGENT_PROGRAM, BH_T_EXE);
  const u32 of_script = match_text(e, BH_S_AGENT_PROGRAM, BH_T_PATH);
  e->evidence.agent_marks = claimed | of_script;
  e->evidence.facts |= claimed & BH_A_SHELL ? stream_facts(e, label->place.dentry) : 0;
  own->earned = claimed & (AGENT_ROLES | SYSTEM_ROLES) ? roles_of_file(e, &label->place) : 0;
  if (of_script & (BH_A_AGENTS | INSTALLING_ROLES)) {
    own->earned |= roles_of_file(e, &label->second_place) & (BH_A_AGENTS | INSTALLING_ROLES);
  }
  claimed |= roles_of_name(w, name, KERNEL_STRING, &own->earned);
  if (claimed & BH_A_INTERPRETER) {
    claimed |= roles_of_name(w, script_argument(&own->list), USER_STRING, &own->earned);
  }
  claimed |= own->earned;
  const bool may_command = (claimed & BH_A_SHELL) && label->unconfined && !is_agent;
  const bool may_install =
      (claimed & BH_A_INTERPRETER) && !(claimed & BH_A_SHELL) && runs_image(box);
  const u32 options = (claimed & AGENT_ROLES) || may_command || may_install || is_agent
                          ? match_options(&own->list, e)
                          : 0;
  // An agent that the policy selects and does not list takes the first bit.
  const u32 agents = (claimed & BH_A_AGENTS) | bh_if(is_agent, BH_A_FIRST_AGENT);
  e->evidence.facts |= bh_if(!label->guard_off && (options & agents), BH_F_GUARD_OFF);
  if (stage != AFTER) {
    return 0;
  }
  label->guard_off |= options & agents;
  label->command =
      may_command && (options & BH_A_COMMAND) && !label->command ? pid : label->command;
  e->head.of.act.value = label->command;
  const bool is_itself =
      (e->evidence.facts & BH_F_ROUTINE) ||
      (u64)READ((const struct dentry *)label->place.dentry, d_inode) == label->program;
  // Packages are often installed under eatmydata or fakeroot, so a preload takes nothing from
  // these.
  const u32 kept = (label->roles & (BH_A_INSTALLS_BY_SCRIPTS | bh_if(is_itself, BH_A_RUNTIME))) |
                   ((own->earned | bh_if(may_install, options)) & INSTALLING_ROLES);
  label->roles = kept | (own->earned && !has_preload(&own->list, label, stage) ? own->earned : 0);
  label->roles |= bh_if(label->roles & BH_A_GIT, options & BH_A_CLONES);
  label->roles &= ~bh_if(options & BH_A_WRITES_FILE, BH_A_LAUNCHER);
  return 0;
}

#endif
