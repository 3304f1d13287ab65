// Removes secrets from command lines. It runs before the engine and the recorder, so that neither
// records nor traces hold them.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace bulkhead::pb {
class Process;
}

namespace bulkhead::secrets {

// Replaces each secret with [REDACTED] and keeps the rest. Doing it twice changes nothing more.
void redact(pb::Process &process);
// `cut`: the last argument may be a part.
void redact_arguments(std::vector<std::string> &arguments, bool cut = false);

// For a stream of events, in which the same arguments recur: it knows the last few that held
// no secret.
class Redactor {
public:
  void redact(pb::Process &process);

private:
  struct Clean {
    std::vector<std::string> arguments;
    bool cut = false;
  };
  std::array<Clean, 16> by_last_; // by a hash of the last argument
};

} // namespace bulkhead::secrets
