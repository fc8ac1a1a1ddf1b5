# x86-64 Linux. On an Arm machine with Debian or Ubuntu: g++-x86-64-linux-gnu.
set(EDGEINFER_PROCESSOR x86_64)
include("${CMAKE_CURRENT_LIST_DIR}/linux.cmake")
