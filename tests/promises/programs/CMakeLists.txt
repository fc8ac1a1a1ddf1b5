cmake_minimum_required(VERSION 3.16)
project(programs LANGUAGES C CXX)

find_package(net REQUIRED)

add_executable(in_c classify.c)
add_executable(in_cpp classify.cpp)
foreach(program in_c in_cpp)
  target_link_libraries(${program} PRIVATE edgeinfer::net)
  target_compile_options(${program} PRIVATE -Wall -Wextra -Wpedantic -Werror)
endforeach()
set_target_properties(in_c PROPERTIES C_STANDARD 99)
set_target_properties(in_cpp PROPERTIES CXX_STANDARD 17)
