# Names the compiler for Linux on EDGEINFER_PROCESSOR, and no flags: a bundle carries its target's.
#
# Choices come from the environment, which reaches try_compile() and needs no quoting:
#   EDGEINFER_TOOLCHAIN_FILE   a toolchain file to use in place of all the rest
#   EDGEINFER_CXX              the C++ compiler, in place of GCC
#   EDGEINFER_CLANG_TARGET     the triple that Clang is told to compile for
#   EDGEINFER_AR, EDGEINFER_RANLIB, EDGEINFER_SYSROOT

# That file may be one of ours, or include one, and so lead back here.
if(DEFINED ENV{EDGEINFER_TOOLCHAIN_FILE} AND NOT EDGEINFER_IN_TOOLCHAIN_FILE)
  set(EDGEINFER_IN_TOOLCHAIN_FILE ON)
  include("$ENV{EDGEINFER_TOOLCHAIN_FILE}")
  unset(EDGEINFER_IN_TOOLCHAIN_FILE)
  return()
endif()

if(CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL EDGEINFER_PROCESSOR)
  set(CMAKE_CXX_COMPILER g++)
else()
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${EDGEINFER_PROCESSOR})
  set(CMAKE_CXX_COMPILER ${EDGEINFER_PROCESSOR}-linux-gnu-g++)
  set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
endif()

if(DEFINED ENV{EDGEINFER_CXX})
  set(CMAKE_CXX_COMPILER "$ENV{EDGEINFER_CXX}")
endif()
if(DEFINED ENV{EDGEINFER_CLANG_TARGET})
  set(CMAKE_CXX_COMPILER_TARGET "$ENV{EDGEINFER_CLANG_TARGET}")
endif()
foreach(setting AR RANLIB SYSROOT)
  if(DEFINED ENV{EDGEINFER_${setting}})
    set(CMAKE_${setting} "$ENV{EDGEINFER_${setting}}")
  endif()
endforeach()
