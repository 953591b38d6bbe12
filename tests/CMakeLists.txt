find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY NAMES librapidcheck.a rapidcheck REQUIRED)
include(GoogleTest)

# Tests run from the repository's root, and find the programs beside their own.
function(add_tests name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE opcost_test_support)
  add_dependencies(${name} opcost scripted-worker)
  gtest_discover_tests(${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DISCOVERY_MODE PRE_TEST
                       DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 1200 ${properties})
endfunction()

add_library(opcost_test_support STATIC
  support/interpreter.cpp support/manual.cpp
  support/models.cpp support/onnx_fixture.cpp support/onnx_text.cpp support/operators.cpp
  support/sandbox.cpp)
target_link_libraries(opcost_test_support
  PUBLIC opcost_tuner nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main ${RAPIDCHECK_LIBRARY}
  PRIVATE opcost_onnx_schema)

add_executable(scripted-worker support/scripted_worker.cpp)
target_link_libraries(scripted-worker PRIVATE opcost_tuner)
set_target_properties(scripted-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(opcost_test_support PRIVATE SCRIPTED_WORKER="$<TARGET_FILE:scripted-worker>")

add_tests(opcost-tests
  alternatives_test.cpp cli_test.cpp compare_test.cpp completion_test.cpp cover_test.cpp gradient_test.cpp
  in_graph_test.cpp input_limits_test.cpp layouts_test.cpp manual_test.cpp properties_test.cpp
  lowering_test.cpp many_gpus_test.cpp merge_test.cpp model_reader_test.cpp onnx_commands_test.cpp
  onnx_operators_test.cpp onnx_patterns_test.cpp onnx_reader_test.cpp onnx_samples_test.cpp prediction_test.cpp
  race_test.cpp sql_test.cpp store_test.cpp tensor_file_test.cpp timings_test.cpp tune_test.cpp verification_test.cpp)

add_tests(opcost-fault-tests
  faults/bad_database_test.cpp faults/format_test.cpp faults/output_test.cpp faults/processes_test.cpp)

add_tests(opcost-c-tests c_test.cpp)
target_link_libraries(opcost-c-tests PRIVATE opcost::opcost)
add_dependencies(opcost-c-tests pipeline-stages)

add_subdirectory(fuzz)

if(TARGET opcost::cuda)
  # One test at a time may use the GPU.
  set(properties RESOURCE_LOCK gpu)
  add_tests(opcost-cuda-tests cuda/example_test.cpp cuda/fault_test.cpp cuda/gpu_test.cpp
            cuda/kernel_cases.cpp cuda/plan_test.cpp cuda/sanitizer_test.cpp)
  target_link_libraries(opcost-cuda-tests PRIVATE opcost_cuda)
  add_dependencies(opcost-cuda-tests opcost-worker rebuild-plan faulty-worker)

  add_executable(faulty-worker cuda/faulty_worker.cpp)
  target_link_libraries(faulty-worker PRIVATE opcost_cuda)
  set_target_properties(faulty-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set_source_files_properties(cuda/fault_test.cpp PROPERTIES COMPILE_DEFINITIONS
                              FAULTY_WORKER="$<TARGET_FILE:faulty-worker>")
endif()
