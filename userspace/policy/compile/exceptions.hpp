// The exceptions to rules that the kernel enforces; see abi/exceptions.h.
#pragma once

#include <optional>

#include "policy/compile/automaton.hpp"
#include "policy/compile/compiled.hpp"

namespace bulkhead::policy {

// Fills in head.exceptions and sandbox_tests. Throws Invalid for one that the kernel cannot decide.
bool build_exceptions(Document &document, Compiled &compiled, Automata &automata);

} // namespace bulkhead::policy
