// Filling one Event again and again.
#pragma once

#include "schema/record.pb.h"

namespace bulkhead {

// Like Clear(), which would free both processes with their strings. Here they stay, and are empty.
inline void clear_for_reuse(pb::Event &event) {
  pb::Process *const process = event.release_process();
  pb::Process *const parent = event.release_parent();
  event.Clear();
  event.set_allocated_process(process);
  event.set_allocated_parent(parent);
  event.mutable_process()->Clear();
  event.mutable_parent()->Clear();
}

} // namespace bulkhead
