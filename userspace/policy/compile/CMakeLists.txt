folder(
  SOURCES automaton.cpp cause.cpp compile.cpp decidable.cpp exceptions.cpp mark_access.cpp mark_agents.cpp
          mark_network.cpp mark_selection.cpp mark_watched.cpp marker.cpp patterns.cpp policy.cpp
          rule_index.cpp subjects.cpp table.cpp verdict.cpp
  USES abi base policy policy/read schema re2)
