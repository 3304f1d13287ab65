// Facts and marks in, verdict out. Compiled into both the BPF programs and the engine, so the
// kernel never blocks what the engine would not report.
#ifndef BULKHEAD_ABI_JUDGE_H
#define BULKHEAD_ABI_JUDGE_H

#include "abi/policy.h"

#define BH_EXEC_VIOLATION (BH_M_DENIED | BH_M_NOT_ALLOWED)
#define BH_RULE_MARKS (BH_M_RULE_DENIES | BH_M_RULE_KILLS)
#define BH_UNREADABLE_MARKS (BH_M_UNREADABLE | BH_M_ABOVE_UNREADABLE | BH_M_NEAR_UNREADABLE)
#define BH_F_REQUEST (BH_F_PROXIED | BH_F_GREETING)

// With no `forks_per_second`, this many more live processes within ten seconds is a storm.
#define BH_DEFAULT_FORK_GROWTH 500

struct bh_evidence {
  __u64 facts;
  __u32 kind;
  __u32 marks;        // of the host path, program or address
  __u32 second_marks; // of the path as the sandbox sees it, a script, or a host's name
  __u32 profile_flags;
  __u32 agent_marks; // of the host path, or of a program and its script
  __u32 operation;
};

BH_INLINE __u64 bh_if(__u64 condition, __u64 verdict) {
  return condition != 0 ? verdict : 0;
}

#define BH_LEFT_TO_ENGINE 0

BH_INLINE __u64 bh_seen(__u64 condition, __u64 verdict) {
  return BH_V_SEEN | bh_if(condition, verdict);
}

BH_INLINE __u64 bh_judge_host_write(__u64 facts, __u32 marks) {
  if ((facts & BH_F_HARMLESS) != 0) {
    return bh_if(marks & BH_M_PERSISTENCE, BH_V_PROTECTED);
  }
  if ((facts & BH_F_UNNAMED) != 0) { // giving it a name is judged
    return bh_if(facts & BH_F_FOREIGN, BH_V_FOREIGN_MOUNT);
  }
  const __u64 listed = BH_M_LISTED | bh_if(facts & BH_F_MOVES, BH_M_ABOVE_LISTED) |
                       bh_if(facts & BH_F_CARRIES, BH_M_NEAR_LISTED);
  const __u64 unlisted = (facts & BH_F_PRIVATE) != 0 ? 0 : marks & BH_M_NOT_ALLOWED;
  const __u64 verdict = bh_if(marks & listed, BH_V_PROTECTED) | bh_if(unlisted, BH_V_NOT_ALLOWED) |
                        bh_if(facts & BH_F_FOREIGN, BH_V_FOREIGN_MOUNT);
  // The leading part of a long path settles a violation, but never clears the rest of it.
  return verdict != 0 ? verdict
                      : bh_if(facts & BH_F_TRUNCATED, BH_V_UNFINISHED_WALK | BH_V_UNCERTAIN);
}

// A write that gives what deny.read closes: by an open for both, or under a new name.
BH_INLINE __u64 bh_judge_unreadable(const struct bh_evidence *e) {
  const __u64 closed = BH_M_UNREADABLE | bh_if(e->facts & BH_F_MOVES, BH_M_ABOVE_UNREADABLE) |
                       bh_if(e->facts & BH_F_CARRIES, BH_M_NEAR_UNREADABLE);
  return bh_if(e->facts & BH_F_READS,
               bh_if((e->marks | e->second_marks) & closed, BH_V_SEEN | BH_V_UNREADABLE));
}

BH_INLINE __u64 bh_judge_agent_write(__u64 facts, __u32 marks) {
  if (((facts & (BH_F_OWN | BH_F_INERT | BH_F_BY_OWNER)) | (marks & BH_A_IGNORED)) != 0) {
    return 0;
  }
  const __u64 moves = facts & BH_F_MOVES;
  const __u64 settings = BH_A_HOOK | bh_if((facts & BH_F_BY_CLONE) == 0,
                                           BH_A_SETTINGS | bh_if(moves, BH_A_ABOVE_SETTINGS));
  const __u64 secret = bh_if(facts & BH_F_READS, BH_A_SECRET | bh_if(moves, BH_A_ABOVE_SECRET));
  return bh_if(marks & settings, BH_V_AGENT_SETTINGS) | bh_if(marks & secret, BH_V_AGENT_SECRET) |
         bh_if((facts & BH_F_BY_GIT) == 0 ? marks & BH_A_MEMORY : 0, BH_V_AGENT_MEMORY);
}

// A clone of a local repository links to its objects.
BH_INLINE __u64 bh_is_cloned(__u32 operation, __u64 facts) {
  return bh_if(operation == BH_OP_link && (facts & BH_F_READS) != 0, facts & BH_F_BY_CLONE);
}

BH_INLINE __u64 bh_judge_change(const struct bh_evidence *e) {
  const __u64 denied = BH_M_DENIED | bh_if(e->facts & BH_F_MOVES, BH_M_ABOVE_DENIED) |
                       bh_if(e->facts & BH_F_CARRIES, BH_M_NEAR_DENIED);
  if ((e->facts & BH_F_OWN) != 0) {
    return bh_if((e->marks | e->second_marks) & denied, BH_V_SEEN | BH_V_DENIED);
  }
  const __u64 verdict = BH_V_SEEN | bh_if(e->marks & denied, BH_V_DENIED);
  if (((e->facts & BH_F_RAW_DEVICE) | (e->marks & BH_M_KERNEL)) != 0) {
    return verdict | BH_V_KERNEL_INTERFACE;
  }
  if ((e->facts & BH_F_PSEUDO) != 0) {
    return verdict | bh_if(e->facts & BH_F_OUTSIDE, BH_V_CGROUP_EXIT) |
           bh_if(e->facts & BH_F_CGROUP_ROOT, bh_if(e->marks & BH_M_LIMIT, BH_V_CGROUP_EXIT));
  }
  const __u64 on_the_way = bh_if(e->operation == BH_OP_mkdir, e->marks & BH_M_ABOVE_OPENED) |
                           bh_is_cloned(e->operation, e->facts);
  return verdict | bh_if(e->marks & BH_M_SENSOR, BH_V_SENSOR) |
         bh_judge_host_write(e->facts, e->marks & ~bh_if(on_the_way, BH_M_NOT_ALLOWED));
}

BH_INLINE __u64 bh_judge_write(const struct bh_evidence *e) {
  return bh_judge_change(e) | bh_judge_unreadable(e) |
         bh_judge_agent_write(e->facts, e->agent_marks) |
         bh_if((e->facts & BH_F_OWN) == 0 ? e->marks & BH_M_SYSTEM_LOG : 0, BH_V_SYSTEM_LOG) |
         bh_if(e->marks & BH_M_KERNEL_PROBE, BH_V_KERNEL_PROBE);
}

BH_INLINE __u64 bh_judge_read(const struct bh_evidence *e) {
  const __u64 denied =
      bh_if((e->marks | e->second_marks) & BH_M_UNREADABLE, BH_V_SEEN | BH_V_UNREADABLE);
  if ((e->facts & BH_F_OWN) != 0) {
    return denied;
  }
  const __u64 verdict =
      bh_if((e->facts & BH_F_RAW_DEVICE) | (e->marks & BH_M_KERNEL), BH_V_KERNEL_INTERFACE) |
      bh_if(e->facts & BH_F_OTHER_SANDBOX, BH_V_OTHER_SANDBOX) |
      bh_if(e->marks & BH_M_LISTED, BH_V_CREDENTIAL);
  // Without BH_V_SEEN: a rule on every read that is seen does not come to match more files.
  const __u64 secret = bh_if(((e->facts & BH_F_BY_OWNER) | (e->agent_marks & BH_A_IGNORED)) == 0,
                             bh_if(e->agent_marks & BH_A_SECRET, BH_V_AGENT_SECRET));
  return denied | bh_if(verdict, BH_V_SEEN) |
         bh_if((e->marks & BH_M_EXEMPT) == 0,
               verdict | secret | bh_if(e->marks & BH_M_KERNEL_PROBE, BH_V_KERNEL_PROBE));
}

// `second_marks` are those of the link's own name: a credential may be given another that is one.
BH_INLINE __u64 bh_judge_link(const struct bh_evidence *e) {
  const __u64 excuse = (e->facts & BH_F_ROUTINE) | (e->marks & BH_M_EXEMPT) |
                       ((e->marks & BH_M_KERNEL) == 0 ? e->second_marks & BH_M_LISTED : 0);
  return bh_if(excuse == 0 ? e->marks & (BH_M_LISTED | BH_M_KERNEL) : 0,
               BH_V_SEEN | BH_V_SENSITIVE_LINK);
}

// Of a mount that a sandbox was given, by the marks of its host path.
BH_INLINE __u64 bh_judge_given(__u64 facts, __u32 socket_marks, __u32 write_marks) {
  const __u32 listed = BH_M_LISTED | BH_M_HOLDS_LISTED;
  return bh_if((socket_marks & BH_M_EXEMPT) == 0 ? socket_marks & listed : 0, BH_V_CONTROL_SOCKET) |
         bh_if(facts & BH_F_WRITABLE, bh_if(write_marks & listed, BH_V_PROTECTED));
}

// Adds what follows from where the program came from. A guess is added only to an event that has
// nothing sure, since the doubt would spread to the rest.
BH_INLINE __u64 bh_judge_origin(const struct bh_evidence *e, __u64 verdict) {
  const __u64 written =
      bh_if(e->facts & BH_F_DROPPED, BH_V_NEW_PROGRAM) |
      bh_if(e->facts & BH_F_PLANTED, bh_if(e->profile_flags & BH_P_LISTS_EXEC, BH_V_NOT_ALLOWED));
  const __u64 script = bh_if(e->second_marks & BH_M_IN_MEMORY, BH_V_FILELESS);
  const __u64 guessed =
      bh_if(e->facts & BH_F_GUESSED, written) | bh_if(e->facts & BH_F_UNRESOLVED, script);
  const __u64 fileless = (e->facts & (BH_F_MEMFD | BH_F_DELETED)) | (e->marks & BH_M_IN_MEMORY);
  verdict |= ((written | script) & ~guessed) |
             bh_if((e->facts & BH_F_ROUTINE) == 0 ? fileless : 0, BH_V_FILELESS);
  return verdict | bh_if((verdict & BH_V_VIOLATIONS) == 0 ? guessed : 0, guessed | BH_V_UNCERTAIN);
}

BH_INLINE __u64 bh_judge_exec(const struct bh_evidence *e) {
  const __u32 marks = e->marks | e->second_marks;
  __u64 verdict = BH_V_SEEN | bh_if(marks & BH_M_DENIED, BH_V_DENIED) |
                  bh_if(marks & BH_M_NOT_ALLOWED, BH_V_NOT_ALLOWED) |
                  bh_if(e->facts & BH_F_GUARD_OFF, BH_V_GUARD_OFF) |
                  bh_if(e->facts & BH_F_SHELL_ON_SOCKET, BH_V_SHELL_ON_SOCKET) |
                  bh_if(e->agent_marks & BH_A_PROBES, BH_V_KERNEL_PROBE);
  // A memfd has no path to compare, so any deny list has to cover it.
  verdict |= bh_if(e->facts & BH_F_MEMFD, bh_if(e->profile_flags & BH_P_DENIES_EXEC, BH_V_DENIED));
  if ((marks & BH_M_EXEMPT) == 0) {
    verdict |= bh_if(e->facts & BH_F_FROM_WALL, BH_V_OUTER_WALL);
  }
  // Only the script's path can be unresolved; the program itself is a kernel object.
  if ((e->marks & BH_EXEC_VIOLATION) == 0 && (e->facts & BH_F_UNRESOLVED) != 0) {
    verdict |= bh_if(e->second_marks & (BH_EXEC_VIOLATION | BH_RULE_MARKS), BH_V_UNCERTAIN);
  }
  return bh_judge_origin(e, verdict) | bh_if(e->facts & BH_F_TRUNCATED, BH_V_UNCERTAIN);
}

// Requests are on record under any profile, and are acted on only under one that is about names.
BH_INLINE __u64 bh_only_alerts(__u64 facts, __u32 profile_flags) {
  return (profile_flags & (BH_P_LISTS_NAMES | BH_P_DENIES_CONNECT)) != 0 ? 0 : facts & BH_F_REQUEST;
}

// What cannot be read may hold any name.
BH_INLINE __u64 bh_judge_garbled(__u64 has_allow_list, __u64 has_deny_list) {
  const __u64 verdict = has_allow_list != 0 ? BH_V_NOT_ALLOWED : bh_if(has_deny_list, BH_V_DENIED);
  return bh_if(verdict, verdict | BH_V_SEEN | BH_V_UNCERTAIN);
}

BH_INLINE __u64 bh_judge_query(const struct bh_evidence *e) {
  const __u32 lists = e->profile_flags & (BH_P_LISTS_DNS | BH_P_LISTS_NAMES);
  if ((e->facts & BH_F_GARBLED) != 0) {
    return bh_judge_garbled(lists, e->profile_flags & BH_P_DENIES_DNS);
  }
  if ((e->second_marks & BH_M_DENIED) != 0) {
    return BH_V_SEEN | BH_V_DENIED;
  }
  return bh_seen((e->second_marks & (BH_N_ALLOWED | BH_N_UNSORTED)) == 0 ? lists : 0,
                 BH_V_NOT_ALLOWED |
                     bh_if(e->second_marks & (BH_N_EXTENDED | BH_N_REVERSE), BH_V_UNCERTAIN));
}

// A greeting goes to an address and port that were judged when it connected, so any port will do.
BH_INLINE __u64 bh_judge_name(const struct bh_evidence *e) {
  const __u64 greets = e->facts & BH_F_GREETING;
  const __u64 listed = e->second_marks & (BH_N_ALLOWED | bh_if(greets, BH_N_DESTINATION));
  return bh_if(
      e->profile_flags & BH_P_LISTS_NAMES,
      bh_if(listed == 0, BH_V_NOT_ALLOWED) |
          bh_if(greets == 0 ? e->marks & BH_M_LISTED : 0, BH_V_CONTROL_SOCKET | BH_V_NOT_ALLOWED));
}

// Resolver libraries connect a datagram socket to each answer, on any port, only to sort them.
BH_INLINE __u64 bh_judge_unlisted_address(const struct bh_evidence *e) {
  const __u64 by_name = BH_N_ALLOWED | bh_if(e->facts & BH_F_PROBE, BH_N_DESTINATION);
  if ((e->second_marks & by_name) != 0 && (e->marks & (BH_M_METADATA | BH_M_LISTED)) == 0) {
    return 0;
  }
  return BH_V_NOT_ALLOWED | bh_if(e->profile_flags & BH_P_LISTS_NAMES,
                                  bh_if(e->facts & BH_F_ANSWERS_LOST, BH_V_UNCERTAIN));
}

BH_INLINE __u64 bh_judge_address(const struct bh_evidence *e) {
  const __u64 own = e->facts & BH_F_OWN;
  const __u32 lists = e->profile_flags & (BH_P_LISTS_DNS | BH_P_LISTS_NAMES);
  const __u64 is_query = e->facts & BH_F_PORT_53;
  // With allow.dns alone, the names are judged instead of the resolver.
  if ((e->marks & (BH_M_EXEMPT | BH_M_METADATA)) == BH_M_EXEMPT ||
      (own != 0 && (e->facts & BH_F_UNIX) != 0) || (is_query != 0 && lists == BH_P_LISTS_DNS)) {
    return 0;
  }
  const __u64 verdict = bh_if((is_query | (e->facts & BH_F_RAW)) == 0,
                              bh_if(e->marks & BH_M_METADATA, BH_V_METADATA));
  if ((e->facts & BH_F_REQUEST) != 0 && (lists & BH_P_LISTS_NAMES) == 0) {
    return verdict;
  }
  return verdict |
         bh_if(own == 0 && (e->facts & BH_F_UDP) == 0,
               bh_if(e->marks & BH_M_LISTED, BH_V_CONTROL_SOCKET)) |
         bh_if(e->marks & BH_M_NOT_ALLOWED, bh_judge_unlisted_address(e)) |
         bh_if(e->facts & BH_F_TRUNCATED, BH_V_UNFINISHED_WALK | BH_V_UNCERTAIN);
}

BH_INLINE __u64 bh_judge_connect(const struct bh_evidence *e) {
  if ((e->facts & BH_F_GARBLED) != 0) {
    return bh_judge_garbled(e->profile_flags & BH_P_LISTS_NAMES,
                            e->profile_flags & BH_P_DENIES_NAMES);
  }
  return bh_seen((e->marks | e->second_marks) & BH_M_DENIED, BH_V_DENIED) |
         ((e->facts & BH_F_BY_NAME) != 0 ? bh_judge_name(e) : bh_judge_address(e));
}

BH_INLINE __u64 bh_judge_privilege(const struct bh_evidence *e) {
  const __u64 excuse = (e->facts & (BH_F_OWN_USERNS | BH_F_PROBE)) | (e->marks & BH_M_EXEMPT);
  return excuse != 0 ? (__u64)BH_V_SEEN : (__u64)(BH_V_SEEN | BH_V_HOST_LEVEL);
}

BH_INLINE __u64 bh_judge_reach(const struct bh_evidence *e) {
  return bh_seen(e->facts & BH_F_SENSOR, BH_V_SENSOR) |
         bh_if(e->facts & BH_F_OUTSIDE, BH_V_OUTSIDE);
}

#define BH_JUDGE_CASE(id, number, name, category, traits, verdicts, judgement, left_out) \
  case BH_##id: \
    return judgement;

BH_APART __u64 bh_judge_by_kind(const struct bh_evidence *e) {
  if (!e) {
    return 0;
  }
  switch (e->kind) {
    BH_EVENT_KINDS(BH_JUDGE_CASE) // NOLINT(bugprone-branch-clone)
  default:
    return 0;
  }
}

// Whether the home, or the workspace, that might have allowed the act is unknown.
BH_INLINE __u64 bh_lacks_home(const struct bh_evidence *e) {
  return bh_if(e->profile_flags & BH_P_USES_HOME, e->facts & BH_F_NO_HOME);
}

BH_INLINE __u64 bh_lacks_anchor(const struct bh_evidence *e) {
  return bh_lacks_home(e) |
         bh_if(e->profile_flags & BH_P_USES_WORKSPACE, e->facts & BH_F_NO_WORKSPACE);
}

BH_INLINE __u64 bh_judge(const struct bh_evidence *e) {
  if ((e->facts & BH_F_SETUP) != 0 && e->kind != BH_FORK) { // budgets count set-up too
    return bh_if(e->facts & BH_F_TAINTED_HOOK, BH_V_RUNTIME_HOOK);
  }
  __u64 verdict = bh_judge_by_kind(e);
  verdict |= bh_if((verdict & BH_V_VIOLATIONS & ~BH_V_BEHAVIOUR) == BH_V_NOT_ALLOWED,
                   bh_if(bh_lacks_anchor(e), BH_V_UNCERTAIN));
  if (e->kind == BH_EXEC) { // it weighs its own doubts
    return verdict;
  }
  const __u64 doubt = e->facts & (BH_F_HARMLESS | BH_F_UNRESOLVED | BH_F_GUESSED);
  return verdict | bh_if(verdict, bh_if(doubt, BH_V_UNCERTAIN));
}

#endif
