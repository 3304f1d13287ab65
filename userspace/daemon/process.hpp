// Sets the daemon's own process up. Call both before any thread starts, since threads inherit it.
#pragma once

#include "base/fd.hpp"
#include "base/result.hpp"

namespace bulkhead::daemon {

// Its limits, priority and allocator.
void prepare_process();

// Blocks the signals that would end it, and gives a signalfd for them.
Result<Fd> take_signals();

// Gives back what only starting or reloading needed.
void shed_startup_memory();

} // namespace bulkhead::daemon
