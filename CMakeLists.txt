cmake_minimum_required(VERSION 4.4)
project(opcost VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Measures what a neural network's operators cost on an NVIDIA GPU")

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "opcost needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -fno-semantic-interposition")

option(OPCOST_CUDA "Build the GPU worker where CUDA and cuDNN are found" ON)
option(OPCOST_TESTS "Build the tests" OFF)
option(OPCOST_FUZZ "Link the tests' fuzz targets with libFuzzer, as the preset `fuzz` does" OFF)
option(OPCOST_WERROR "Treat compiler warnings as errors" $ENV{OPCOST_WERROR})

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${OPCOST_WERROR}>:-Werror>)

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
include(cmake/Onnx.cmake)
if(OPCOST_CUDA)
  include(cmake/Cuda.cmake)
endif()

add_custom_target(check-layers ALL COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
                                           -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake)

add_subdirectory(graph)
add_subdirectory(costdb)
add_subdirectory(tuner)
add_subdirectory(tools)
include(cmake/Package.cmake)
if(OPCOST_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
