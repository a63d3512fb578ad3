# Lets add_subdirectory and FetchContent take the repository as it is.
cmake_minimum_required(VERSION 3.16)
project(libkdi LANGUAGES C)
add_subdirectory(ffi)
