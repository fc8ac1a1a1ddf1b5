# 64-bit Arm Linux: Raspberry Pi, Jetson. Debian and Ubuntu: g++-aarch64-linux-gnu.
set(EDGEINFER_PROCESSOR aarch64)
include("${CMAKE_CURRENT_LIST_DIR}/linux.cmake")
