cmake_minimum_required(VERSION 3.16)
project(use_kernels LANGUAGES CXX)

find_package(edgeinfer-kernels CONFIG REQUIRED)
add_executable(use_kernels use_kernels.cpp)
target_compile_features(use_kernels PRIVATE cxx_std_17)
target_link_libraries(use_kernels PRIVATE edgeinfer::kernels)
