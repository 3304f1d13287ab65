folder(
  SOURCES block_reader.cpp block_writer.cpp disk_queue.cpp flight_recorder.cpp format.cpp
          history.cpp incident.cpp incident_store.cpp live_state.cpp read_ahead.cpp reader.cpp
          recorder.cpp records.cpp rotating_file.cpp seal.cpp signer.cpp stream_writer.cpp
  USES abi base schema libsodium zlib zstd)
