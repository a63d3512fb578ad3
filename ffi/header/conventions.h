// libkdi: the Keyvast Device Interface for C99 and C++.
//
// Errors
//   A function returns a kdi_status: KDI_OK, which is 0; a positive reason for having nothing to
//   give, such as KDI_END; or a negative error. kdi_status_name names it, and kdi_last_error gives
//   its cause. Outputs are written only on KDI_OK, unless the function says otherwise. No input
//   crashes or aborts the caller: NULL is KDI_ERR_NULL, and a fault of ours is KDI_ERR_INTERNAL.
//
// Buffers
//   Every buffer is yours and comes with its size or capacity, in elements. NULL is allowed with a
//   size of 0. A short one is KDI_ERR_CAPACITY, which sets a `size` or `count` output to what is
//   needed. The arguments of one call must not overlap. Strings are UTF-8.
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
//   no exception. In a forked child, a call on an inherited handle is KDI_ERR_ORDER and closing one
//   does nothing. The parent's handles are not disturbed, and the child may open its own.
//
// Growth
//   Within one KDI_ABI no struct changes its size or moves a field: new fields come out of
//   `reserved`. So zero a struct that you fill, and leave `opaque` alone. In options and settings,
//   0 selects a field's default, and NULL every default. Expect statuses, event types and bits that
//   this header does not list.
//
// Firmware
//   The freestanding library has all that comes before "The host". It allocates nothing and keeps
//   no messages. Define KDI_FREESTANDING to hide the rest.
