cmake_minimum_required(VERSION 3.18)
project(sot_runtime LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# _frames knows CPython's internals and _machine knows NumPy's. Neither needs the other.
foreach(part frames machine)
  file(GLOB sources CONFIGURE_DEPENDS native/${part}/*.cpp)
  nanobind_add_module(_${part} NB_STATIC NOMINSIZE NB_DOMAIN sot_runtime ${sources})
  target_include_directories(_${part} PRIVATE native)
  install(TARGETS _${part} LIBRARY DESTINATION sot_runtime/_native COMPONENT _${part})
endforeach()

target_link_libraries(_frames PRIVATE $<$<PLATFORM_ID:Linux>:rt>)
target_link_libraries(_machine PRIVATE Python::NumPy Threads::Threads)
target_compile_options(_machine PRIVATE -ffp-contract=off)

# See native/frames/support.h for why these files must have no unwinding code.
file(GLOB without_exceptions native/frames/*.cpp)
list(FILTER without_exceptions EXCLUDE REGEX "/module\\.cpp$")
set_source_files_properties(${without_exceptions} PROPERTIES COMPILE_OPTIONS -fno-exceptions)
