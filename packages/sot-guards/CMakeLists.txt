cmake_minimum_required(VERSION 3.18)
project(sot_guards LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_STATIC NOMINSIZE NB_DOMAIN sot_guards ${sources})
target_include_directories(_native PRIVATE include)
target_link_libraries(_native PRIVATE Python::NumPy)

# One translation unit parses the headers once, and lets the lookup inline across files.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(native/numpy_api.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

install(TARGETS _native LIBRARY DESTINATION sot_guards COMPONENT _native)
if(SKBUILD)
  install(FILES include/sot_guards_api.h DESTINATION sot_guards/include COMPONENT _native)
endif()
