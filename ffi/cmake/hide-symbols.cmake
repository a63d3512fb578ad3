# Makes OUTPUT from cargo's static library INPUT: one object whose only global names are kdi_*.
#
# Cargo's library also defines memcpy, libm, libusb and all of Rust's runtime, which would take the
# place of a program's own, and which a plugin would export.

file(GLOB headers "${INCLUDE_DIR}/*.h")
set(wanted "")
foreach(header IN LISTS headers)
  file(READ "${header}" text)
  if(FREESTANDING)
    string(REGEX REPLACE "#ifndef KDI_FREESTANDING.*" "" text "${text}")
  endif()
  string(REGEX MATCHALL "kdi_[a-z0-9_]+\\(" names "${text}")
  list(APPEND wanted ${names})
endforeach()
list(TRANSFORM wanted REPLACE "(.+)\\(" "--undefined=\\1")
list(REMOVE_ITEM wanted --undefined=kdi_panic)

function(run)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE result)
  if(NOT result EQUAL 0)
    message(FATAL_ERROR "libkdi could not hide its private symbols: ${ARGV0} gave ${result}")
  endif()
endfunction()

get_filename_component(folder "${OUTPUT}" DIRECTORY)
set(object "${folder}/kdi.o")
separate_arguments(LINKER_FLAGS)
run("${LINKER}" ${LINKER_FLAGS} -r -z noexecstack ${wanted} "${INPUT}" -o "${object}")
# A section left in a group could be dropped for another library's, whose names cannot serve ours.
run("${OBJCOPY}" --wildcard --keep-global-symbol=kdi_* --remove-section=.group
    --remove-section=.llvmbc --remove-section=.llvmcmd "${object}")
file(REMOVE "${OUTPUT}")
run("${AR}" crs "${OUTPUT}" "${object}")
file(REMOVE "${object}")
