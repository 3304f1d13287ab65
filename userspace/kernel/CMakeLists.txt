folder(
  SOURCES arch/${ARCH}/callers.cpp banks.cpp decode.cpp hook_choice.cpp hook_table.cpp hooks.cpp
          inner_maps.cpp knowledge.cpp loader.cpp outcomes.cpp pins.cpp probes.cpp programs.cpp ring.cpp
          room.cpp security_module.cpp self_test.cpp sensor.cpp startup.cpp stream.cpp
  USES abi arch/${ARCH} base schema libbpf spdlog)
add_dependencies(${target} skeleton)
