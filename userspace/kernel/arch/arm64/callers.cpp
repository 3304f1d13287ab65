#include "kernel/callers.hpp"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

namespace bulkhead::kernel {
namespace {

// A whole 32-bit program, which makes the calls in its table.
struct ArmProgram {
  static constexpr Elf32_Addr address = 0x10000;
  Elf32_Ehdr header{};
  Elf32_Phdr segment{};
  std::array<std::uint32_t, 4> code = {
      0xe28f8008, //    adr   r8, calls
      0xe8b800bf, // 1: ldmia r8!, {r0-r5, r7}
      0xef000000, //    svc   0
      0xeafffffc, //    b     1b
  };
  std::array<std::array<std::uint32_t, 7>, 64> calls{};
};

struct PutOff {
  ArmProgram program;
  std::size_t count = 0;
};

// It is filled in a child of a process with threads, which may not allocate.
PutOff &put_off() {
  static constinit PutOff calls;
  return calls;
}

} // namespace

// Most calls have one for both kinds of caller.
std::string entry_point(Caller caller, const std::string &call) {
  const bool has_own = call == "kexec_load" || call == "ptrace" || call == "open_by_handle_at";
  return caller == Caller::native
             ? "__arm64_sys_" + call
             : (caller == Caller::compat && has_own ? "__arm64_compat_sys_" + call : "");
}

long make_call(Caller caller, const CallNumbers &numbers, long first, long second, long rest) {
  const long number = numbers.at(static_cast<std::size_t>(caller));
  if (caller != Caller::compat) {
    return caller == Caller::native ? syscall(number, first, second, rest, rest, rest, rest) : -1;
  }
  const auto low = [](long value) { return static_cast<std::uint32_t>(value); };
  put_off().program.calls.at(put_off().count++) = {low(first), low(second), low(rest),  low(rest),
                                                   low(rest),  low(rest),   low(number)};
  return 1;
}

int finish_calls(Caller caller) {
  make_call(caller, NUMBERS_OF(exit_group), 0, 0, 0);
  ArmProgram &program = put_off().program;
  // The kernel ignores the last byte here. An emulator that binfmt_misc would start wants a 0.
  program.header = {
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT, 0, 0, 1},
      .e_type = ET_EXEC,
      .e_machine = EM_ARM,
      .e_version = EV_CURRENT,
      .e_entry = ArmProgram::address + offsetof(ArmProgram, code),
      .e_phoff = offsetof(ArmProgram, segment),
      .e_shoff = 0,
      .e_flags = EF_ARM_EABI_VER5,
      .e_ehsize = sizeof(Elf32_Ehdr),
      .e_phentsize = sizeof(Elf32_Phdr),
      .e_phnum = 1,
      .e_shentsize = 0,
      .e_shnum = 0,
      .e_shstrndx = 0};
  program.segment = {.p_type = PT_LOAD,
                     .p_offset = 0,
                     .p_vaddr = ArmProgram::address,
                     .p_paddr = 0,
                     .p_filesz = sizeof(program),
                     .p_memsz = sizeof(program),
                     .p_flags = PF_R | PF_X,
                     .p_align = ArmProgram::address};
  const int file = memfd_create("self-test", MFD_CLOEXEC);
  const std::array<char *, 1> none{};
  if (write(file, &program, sizeof(program)) == sizeof(program)) {
    fexecve(file, none.data(), none.data());
  }
  return 1; // many processors have no 32-bit mode
}

} // namespace bulkhead::kernel
