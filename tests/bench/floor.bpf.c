// Programs that do nothing, on the hooks that opens and seccomp need: what the kernel itself takes.
#define BARE(hook, name) \
  __attribute__((section(hook), used)) int name(void) { \
    return 0; \
  }

BARE("lsm/file_open", open_gate)
BARE("fexit/do_filp_open", open_result)
BARE("fentry/__secure_computing", seccomp_entry)
BARE("fexit/__secure_computing", seccomp_result)
BARE("tp_btf/sys_exit", call_exit)

const char licence_name[] __attribute__((section("license"), used)) = "GPL";
