#include "kernel/callers.hpp"

#include <unistd.h>

namespace bulkhead::kernel {

std::string entry_point(Caller caller, const std::string &call) {
  const bool has_structures = call == "kexec_load" || call == "ptrace";
  if (caller != Caller::compat) {
    return caller == Caller::native ? "__x64_sys_" + call
                                    : (has_structures ? "__x64_compat_sys_" + call : "");
  }
  if (has_structures || call == "open_by_handle_at") {
    return "__ia32_compat_sys_" + call;
  }
  return call == "kexec_file_load" ? "" : "__ia32_sys_" + call;
}

long make_call(Caller caller, const CallNumbers &numbers, long first, long second, long rest) {
  const long number = numbers.at(static_cast<std::size_t>(caller));
  if (caller != Caller::compat) {
    return syscall(number, first, second, rest, rest, rest, rest);
  }
  auto result = static_cast<int>(number);
  asm volatile("int $0x80"
               : "+a"(result)
               : "b"(first), "c"(second), "d"(rest), "S"(rest), "D"(rest)
               : "memory", "r8", "r9", "r10", "r11");
  return result;
}

int finish_calls(Caller /*caller*/) {
  return 0;
}

} // namespace bulkhead::kernel
