folder(
  SOURCES address.cpp condition.cpp glob.cpp
  USES abi base schema re2)
