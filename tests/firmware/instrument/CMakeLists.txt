# An example firmware for QEMU's mps2-an386, which plays a KDI instrument.
cmake_minimum_required(VERSION 3.16)
project(instrument LANGUAGES C)

set(KDI_FREESTANDING ON CACHE BOOL "")
set(KDI_CARGO_TARGET thumbv7em-none-eabihf CACHE STRING "")
add_subdirectory(../../.. libkdi)

add_executable(instrument.elf main.c endpoints.c samples.c commands.c ../board.c)
target_link_libraries(instrument.elf PRIVATE kdi::kdi m)

target_include_directories(instrument.elf PRIVATE ..)
target_compile_options(instrument.elf PRIVATE -std=c11 -Os -Wall -Wextra -Werror)
target_link_options(instrument.elf PRIVATE --specs=nano.specs -nostartfiles -Wl,--entry=reset
                    -Wl,-z,noexecstack,--cref,-Map=instrument.map
                    -T${CMAKE_CURRENT_SOURCE_DIR}/../cortex-m.ld)
