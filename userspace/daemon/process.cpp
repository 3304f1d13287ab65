#include "daemon/process.hpp"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <span>

#include "daemon/diagnostics.hpp"

namespace bulkhead::daemon {

Result<Fd> take_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  // All that would end it without a word, short of a fault.
  for (const int number : {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM,
                           SIGVTALRM, SIGPROF, SIGIO, SIGPWR, SIGSTKFLT, SIGXCPU, SIGXFSZ}) {
    sigaddset(&signals, number);
  }
  for (int number = SIGRTMIN; number <= SIGRTMAX; number++) {
    sigaddset(&signals, number);
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Fd fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd) {
    return fail_errno("cannot wait for signals");
  }
  return fd;
}

void prepare_process() {
  rlimit files{}; // several for each hook, and some for each sandbox
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // It is needed most on a busy host. A priority that the caller chose stays.
  if (getpriority(PRIO_PROCESS, 0) == 0) {
    setpriority(PRIO_PROCESS, 0, -10);
  }
  // Large blocks go back to the kernel when freed, instead of raising the threshold for the next.
  mallopt(M_MMAP_THRESHOLD, 256 << 10);
  // Or else the heap shrinks and grows again for each second's census.
  mallopt(M_TRIM_THRESHOLD, 512 << 10);
  mallopt(M_ARENA_MAX, 2);
  // The kernel would fill the holes that loading leaves in the heap, to make huge pages of them.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  never_wait_for_diagnostics();
}

void shed_startup_memory() {
  malloc_trim(0);
  // The pages of code that are needed again come back from the page cache.
  dl_iterate_phdr(
      [](dl_phdr_info *program, std::size_t, void *) {
        const auto page = static_cast<std::size_t>(getpagesize());
        for (const ElfW(Phdr) & segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
          if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0) {
            const std::uintptr_t start = program->dlpi_addr + segment.p_vaddr;
            const std::uintptr_t first = (start + page - 1) / page * page;
            const std::uintptr_t end = std::max(first, (start + segment.p_memsz) / page * page);
            madvise(std::bit_cast<void *>(first), end - first, MADV_DONTNEED);
          }
        }
        return 1; // the libraries are shared anyway
      },
      nullptr);
}

} // namespace bulkhead::daemon
