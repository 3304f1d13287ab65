// `bulkhead why` asks by naming its thread. That needs no socket, which inner sandboxes forbid, and
// the kernel says who asked. The ticket is in arguments that prctl ignores, so nobody else sees it.
#ifndef BULKHEAD_EVENTS_PROCESS_QUESTION_H
#define BULKHEAD_EVENTS_PROCESS_QUESTION_H

#include "events/lifecycle/lifecycle.h"
#include "lib/notice.h"

enum { QUESTIONS_PER_SECOND = 16 };

PROBE_REPLY(question);
SEC("tp_btf/task_rename") int question(const u64 *args) {
  const u64 name = task_argument(args, 1);
  if (read_word(name) != WORD(BH_QUESTION_NAME)) {
    return 0;
  }
  const struct bh_label *label = CURRENT_LABEL();
  if (answered_probe(label, &question_reply) || !in_charge()) {
    return 0;
  }
  struct task_struct *task = bpf_get_current_task_btf();
  struct bh_sandbox *box = active_sandbox(label);
  volatile u64 arguments[6] = {};
  read_arguments(arguments, (const struct pt_regs *)bpf_task_pt_regs(task), false);
  struct bh_notice notice = {.type = BH_MSG_QUESTION,
                             .uid = READ(current_address(), real_cred, euid.val),
                             .ticket = {arguments[2], arguments[3]}};
  // Outside the scope, a PID namespace is all that tells a sandbox.
  notice.sandbox_id =
      box ? box->id : bh_if(READ(current_address(), thread_pid, level), BH_UNWATCHED_SANDBOX);
  send_notice(&notice, box ? &box->questions : notices_of_user(notice.uid + notice.sandbox_id),
              QUESTIONS_PER_SECOND);
  return 0;
}

#endif
