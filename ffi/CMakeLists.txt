# Has cargo build libkdi, and installs it with its headers, kdi.pc and a CMake package.
cmake_minimum_required(VERSION 3.16)

# A packaged crate stands alone. In a checkout, the workspace is one folder up.
set(root "${CMAKE_CURRENT_SOURCE_DIR}")
if(NOT EXISTS "${root}/Cargo.toml.orig")
  get_filename_component(root "${root}" DIRECTORY)
endif()
file(STRINGS "${root}/Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" version "${version}")
file(STRINGS "${root}/include/kdi.h" abi REGEX "^#define KDI_ABI ")
string(REGEX MATCH "[0-9]+" abi "${abi}")
project(kdi VERSION ${version} LANGUAGES C)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

find_program(KDI_CARGO cargo HINTS ENV CARGO_HOME "$ENV{HOME}/.cargo" PATH_SUFFIXES bin
             NO_CMAKE_FIND_ROOT_PATH)
if(NOT KDI_CARGO)
  message(FATAL_ERROR "libkdi is built by cargo: install Rust, or set KDI_CARGO to its path")
endif()

option(KDI_FREESTANDING "Build only the core, as a static library for firmware" OFF)
option(KDI_FAST "For firmware: trade about 4 KB of flash for more than twice the speed" OFF)
set(is_top_level OFF)
if(CMAKE_PROJECT_NAME MATCHES "^(lib)?kdi$")
  set(is_top_level ON)
endif()
option(KDI_INSTALL "Add libkdi's install rules" ${is_top_level})
set(KDI_CARGO_TARGET "" CACHE STRING "Rust's name for the target, when cross-compiling")
set(KDI_CARGO_PROFILE "" CACHE STRING "Cargo's profile, if not release (or bare, for firmware)")
set(KDI_CARGO_ARGS "--package=kdi-ffi" CACHE STRING "What cargo builds, and any other arguments")
set(KDI_CARGO_TARGET_DIR "$ENV{CARGO_TARGET_DIR}" CACHE PATH "Cargo's target folder")
if(CMAKE_CROSSCOMPILING AND NOT KDI_CARGO_TARGET)
  message(FATAL_ERROR "Set KDI_CARGO_TARGET to Rust's name for the target")
endif()

# ---- The files, and what a program that links the static one also needs

set(shared_file "libkdi${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(static_file libkdi.a)
set(import_file "")
# A plugin keeps its libkdi to itself, whichever other copies its host has loaded.
set(link_options -Wl,--exclude-libs,libkdi.a)
set(is_elf ON)
if(WIN32 OR APPLE)
  set(is_elf OFF)
endif()
if(MSVC OR APPLE)
  set(link_options "")
endif()
if(KDI_FREESTANDING)
  set(shared_file "")
  set(system_libraries "")
  if(is_elf)
    set(link_options -Wl,--gc-sections)
  endif()
elseif(WIN32)
  set(shared_file kdi.dll)
  set(import_file libkdi.dll.a)
  set(system_libraries -lws2_32 -luserenv -lntdll -ldbghelp -lbcrypt -ladvapi32)
  if(MSVC)
    set(import_file kdi.dll.lib)
    set(static_file kdi.lib)
    list(TRANSFORM system_libraries REPLACE "^-l(.+)" "\\1.lib")
  endif()
elseif(APPLE)
  set(system_libraries -lobjc "-framework CoreFoundation" "-framework IOKit" "-framework Security")
else()
  set(system_libraries -lpthread -ldl -lm)
  # The libusb inside uses udev exactly when pkg-config finds it.
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(KDI_UDEV QUIET libudev)
    list(APPEND system_libraries ${KDI_UDEV_LDFLAGS})
  endif()
endif()

# ---- Building

set(action build)
set(profile release)
if(KDI_FREESTANDING)
  set(action rustc --crate-type=staticlib --no-default-features)
  if(root STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    list(APPEND action "--config=${root}/cmake/bare.toml")
  endif()
  if(KDI_FAST)
    list(APPEND action --features=fast)
  endif()
  set(profile bare)
endif()
if(KDI_CARGO_PROFILE)
  set(profile "${KDI_CARGO_PROFILE}")
endif()
set(target_dir "${CMAKE_CURRENT_BINARY_DIR}/cargo")
if(KDI_CARGO_TARGET_DIR)
  get_filename_component(target_dir "${KDI_CARGO_TARGET_DIR}" ABSOLUTE BASE_DIR "${root}")
endif()
set(output "${target_dir}")
if(KDI_CARGO_TARGET)
  list(APPEND action "--target=${KDI_CARGO_TARGET}")
  string(APPEND output "/${KDI_CARGO_TARGET}")
endif()
string(REGEX REPLACE "^dev$" debug profile_folder "${profile}")
string(APPEND output "/${profile_folder}")

set(built ${static_file} ${shared_file} ${import_file})
list(TRANSFORM built PREPEND "${output}/")
add_custom_target(kdi_cargo ALL
  COMMAND "${KDI_CARGO}" ${action} --locked --profile "${profile}" --target-dir "${target_dir}"
          ${KDI_CARGO_ARGS}
  BYPRODUCTS ${built}
  WORKING_DIRECTORY "${root}"
  USES_TERMINAL VERBATIM)

set(static_dir "${output}")
if(is_elf)
  if(NOT CMAKE_LINKER OR NOT CMAKE_OBJCOPY)
    message(FATAL_ERROR "libkdi needs the target's ld and objcopy: set CMAKE_LINKER and CMAKE_OBJCOPY")
  endif()
  # These linkers take 64-bit objects unless they are told otherwise.
  set(linker_flags "")
  if(KDI_CARGO_TARGET MATCHES "^riscv32")
    # Before 2.41, binutils cannot read the debug data of Rust's RISC-V helpers.
    set(linker_flags "-melf32lriscv -S")
  elseif(KDI_CARGO_TARGET MATCHES "^i.86")
    set(linker_flags -melf_i386)
  endif()
  set(static_dir "${CMAKE_CURRENT_BINARY_DIR}")
  set(script "${CMAKE_CURRENT_SOURCE_DIR}/cmake/hide-symbols.cmake")
  add_custom_command(OUTPUT "${static_dir}/${static_file}"
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${output}/${static_file}"
            "-DOUTPUT=${static_dir}/${static_file}" "-DINCLUDE_DIR=${root}/include"
            "-DFREESTANDING=${KDI_FREESTANDING}" "-DLINKER=${CMAKE_LINKER}"
            "-DLINKER_FLAGS=${linker_flags}" "-DOBJCOPY=${CMAKE_OBJCOPY}" "-DAR=${CMAKE_AR}"
            -P "${script}"
    DEPENDS "${output}/${static_file}" "${script}"
    VERBATIM)
endif()
add_custom_target(kdi_static ALL DEPENDS "${static_dir}/${static_file}")
add_dependencies(kdi_static kdi_cargo)

# One template defines the targets, both for a parent project and for find_package.
configure_file(cmake/kdi-targets.cmake.in kdi-targets.cmake @ONLY)
include("${CMAKE_CURRENT_BINARY_DIR}/kdi-targets.cmake")
kdi_add_targets("${root}/include" "${static_dir}" "${output}" "${output}" GLOBAL)
add_dependencies(kdi::static kdi_static)
if(shared_file)
  add_dependencies(kdi::shared kdi_cargo)
endif()

# ---- Installing. Every path is relative, so the prefix can be chosen late or moved.

if(NOT KDI_INSTALL)
  return()
endif()

install(DIRECTORY "${root}/include/" TYPE INCLUDE)
install(FILES "${static_dir}/${static_file}" TYPE LIB)
if(import_file)
  install(FILES "${output}/${import_file}" TYPE LIB)
  install(PROGRAMS "${output}/${shared_file}" TYPE BIN)
elseif(shared_file STREQUAL "libkdi.so")
  file(CREATE_LINK "libkdi.so.${abi}" "${CMAKE_CURRENT_BINARY_DIR}/libkdi.so" SYMBOLIC)
  install(FILES "${output}/libkdi.so" TYPE LIB RENAME "libkdi.so.${abi}")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/libkdi.so" TYPE LIB)
elseif(shared_file)
  install(FILES "${output}/${shared_file}" TYPE LIB)
endif()

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/kdi")
configure_package_config_file(cmake/kdi-config.cmake.in kdi-config.cmake
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_BINDIR)
# The ABI only grows, so a project that asks for an older release can have this one.
write_basic_package_version_file(kdi-config-version.cmake COMPATIBILITY SameMajorVersion)
foreach(name config config-version targets)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kdi-${name}.cmake" DESTINATION "${package_dir}")
endforeach()

# Where both libraries are installed, -lkdi takes the shared one, so kdi-static.pc names the other.
file(RELATIVE_PATH pc_includedir "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
set(pc_private ${link_options} ${system_libraries})
list(JOIN pc_private " " pc_private)
set(pc_cflags "")
if(KDI_FREESTANDING)
  set(pc_cflags " -DKDI_FREESTANDING")
endif()
set(pc_libs "-L\${libdir} -lkdi")
if(KDI_FREESTANDING)
  string(APPEND pc_libs " ${link_options}")
endif()
configure_file(cmake/kdi.pc.in kdi.pc @ONLY)
set(pc_libs "\${libdir}/${static_file} ${pc_private}")
configure_file(cmake/kdi.pc.in kdi-static.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kdi.pc" "${CMAKE_CURRENT_BINARY_DIR}/kdi-static.pc"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
