// libkdi: the Keyvast Device Interface for C99 and C++.
//
// To acquire, start at "Devices" and "Acquisition". To read a recording, see kdi_files.h. To decode
// bytes of your own, see "The stream decoder". A lane is 32 amplifier channels, a frame holds one
// sample of every channel, and a tick is 10 ns.
//
// Errors
//   A function returns a kdi_status: KDI_OK (0), a positive status that is no error, such as
//   KDI_END, or a negative error. kdi_status_name names it, and kdi_last_error gives an error's
//   cause. Outputs are written only on KDI_OK, unless the function says otherwise. No input crashes
//   the caller: a forbidden NULL gives KDI_ERR_NULL, and a bug in the library KDI_ERR_INTERNAL.
//
// Buffers
//   Every buffer is yours and comes with its size or capacity, in elements. NULL is allowed with a
//   size of 0. One that is too short gives KDI_ERR_CAPACITY, and the `size` or `count` output then
//   says how much is needed. The arguments of one call must not overlap. Strings are UTF-8.
//
// Ownership
//   Blocks, frames, sections, descriptors and kdi_text are views: they may be copied, need no
//   freeing, and last as long as the bytes that they were made from. A host handle is made through
//   a `**` output, which is NULL on failure, and freed by its own close function, which accepts
//   NULL. Handles may be closed in any order. A string from the library is never yours to free.
//
// Threads
//   Only the logger is global. Calls that take a const pointer may run at the same time, from any
//   thread. A call that takes a non-const pointer, as each close does, needs that object to itself.
//   A callback runs on the caller's thread unless it says otherwise, and must return: no longjmp and
//   no exception. In a forked child, a call on an inherited handle gives KDI_ERR_ORDER and closing
//   one does nothing. The parent's handles are not disturbed, and the child may open its own.
//
// Compatibility
//   Within one KDI_ABI no struct changes its size or moves a field: new fields come out of
//   `reserved`. So zero a struct that you fill, and leave `opaque` alone. In options and settings,
//   0 selects a field's default, and NULL every default. Expect statuses, event types and bits that
//   this header does not list.
//
// Firmware
//   The freestanding library has all that comes before "The host". It allocates nothing and keeps
//   no messages. Define KDI_FREESTANDING to hide the rest.
