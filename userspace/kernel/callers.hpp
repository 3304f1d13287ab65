// The kinds of process that can make system calls here. Each architecture implements this in arch/.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "arch/call_numbers.h"

namespace bulkhead::kernel {

enum class Caller : std::uint8_t {
  native,
  compat, // by the 32-bit entry
  narrow, // with 32-bit pointers, by the native entry
};
inline constexpr std::array all_callers = {Caller::native, Caller::compat, Caller::narrow};

using CallNumbers = std::array<long, all_callers.size()>;
#define NUMBERS_OF(call) \
  (CallNumbers{NATIVE_NUMBER(call), COMPAT_NUMBER(call), NARROW_CALL_BIT | NARROW_NUMBER(call)})

// What is added to a hook's name for this kind of caller.
constexpr std::string_view hook_suffix(Caller caller) {
  return caller == Caller::native ? "" : (caller == Caller::compat ? "_32" : "_x32");
}

// The kernel's function for a system call, or empty if that caller has none of its own.
std::string entry_point(Caller caller, const std::string &call);

// All arguments after the second are `rest`. Less than 0 on failure. Where the kernel has no such
// kind of caller, it may end the process instead.
long make_call(Caller caller, const CallNumbers &numbers, long first, long second, long rest);

// Where only a 32-bit program can make 32-bit calls, make_call() has put them off, and the process
// now becomes one that makes them. The result, or that program's exit status, is 0 if they were
// made.
int finish_calls(Caller caller);

} // namespace bulkhead::kernel
