# The kernel library on its own. A bundle does not use this: it carries the kernels that it needs.
cmake_minimum_required(VERSION 3.16)
project(edgeinfer_kernels LANGUAGES CXX)

set(EDGEINFER_CPU_FLAGS "" CACHE STRING "Flags that choose the instruction set, as -mavx2 -mfma")
separate_arguments(cpu_flags UNIX_COMMAND "${EDGEINFER_CPU_FLAGS}")

find_package(Threads REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ei/*.cpp)

add_library(edgeinfer_kernels STATIC ${sources})
add_library(edgeinfer::kernels ALIAS edgeinfer_kernels)
set_target_properties(edgeinfer_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(edgeinfer_kernels PUBLIC cxx_std_17)
target_include_directories(edgeinfer_kernels PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(edgeinfer_kernels PUBLIC Threads::Threads)
target_compile_options(edgeinfer_kernels
  # Kernels in headers are compiled by their user, who must get the same vectors and rounding.
  PUBLIC -ffp-contract=off ${cpu_flags}
  PRIVATE -Wall -Wextra -Wpedantic -fno-exceptions -fno-rtti $<$<CONFIG:Release>:-O2>)
# Otherwise GCC spills the register tile.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(edgeinfer_kernels PRIVATE -fno-schedule-insns)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND "-mavx512f" IN_LIST cpu_flags)
  target_compile_options(edgeinfer_kernels PRIVATE -fira-region=one)
endif()

install(TARGETS edgeinfer_kernels ARCHIVE DESTINATION lib)
install(DIRECTORY ei DESTINATION include FILES_MATCHING PATTERN "*.h")
