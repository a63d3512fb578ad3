"""Prints a C program that covers the whole of kdi.h, so that nothing new can be forgotten.

from_header.py abi     prints every macro's value, struct's layout and function's type
from_header.py nulls   passes NULL for each pointer of each function in turn,
                       and each handle to each function in a forked child
from_header.py names   is no program: it lists the functions that the library must export
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

INCLUDE = Path(__file__).parents[2] / "include"
WHOLE = re.sub(
    r'#include "(kdi_\w+\.h)"',
    lambda part: (INCLUDE / part[1]).read_text(),
    (INCLUDE / "kdi.h").read_text(),
)
HEADER = re.sub(r"//.*", "", WHOLE)

# The pointers that kdi.h allows to be NULL.
OPTIONAL = {
    "offset",
    "options",
    "settings",
    "context",
    "sizes",
    "watcher",
    "recording_folder",
    "summary",
    "crc_unit",
}
# A pointer gets the entry for its name, and otherwise that for its type. nulls.h declares them.
VALID = {
    "name": '"sys.hello"',
    "link": '"sim"',
    "args": "words",
    "const char *": '"{}"',
    "kdi_text": "json",
    "kdi_signer": "sign",
    "kdi_visitor": "visit",
    "kdi_decoder *": "&decoder",
    "const kdi_decoder *": "&decoder",
    "const kdi_descriptor *": "&descriptor",
    "const kdi_device *": "device",
    "const kdi_attach_server *": "server",
    "const kdi_stream *": "stream",
    "const kdi_recorder *": "recorder",
    "const kdi_recording *": "recording",
    "kdi_detector *": "detector",
    "const kdi_detector *": "detector",
    "kdi_source *": "source",
    "const kdi_source *": "source",
}


class Parameter(NamedTuple):
    type: str
    name: str

    def is_pointer(self) -> bool:
        return "*" in self.type or self.type in ("kdi_signer", "kdi_visitor")

    def valid(self) -> str:
        fallback = f"({self.type})zeros()" if self.is_pointer() else "1"
        by_type = VALID.get(self.type, fallback)
        return VALID.get(self.name, by_type) if self.is_pointer() else by_type


class Function(NamedTuple):
    result: str
    name: str
    parameters: list[Parameter]


def functions() -> Iterator[Function]:
    for result, name, listed in re.findall(
        r"^(\w[\w ]*?[ *])(kdi_\w+)\(([^)]*)\);", HEADER, re.MULTILINE
    ):
        pairs = re.findall(r"(\w[\w *]*?[ *])(\w+)(?:,|$)", listed)
        parameters = [Parameter(kind.strip(), word) for kind, word in pairs]
        if name != "kdi_panic":
            yield Function(result.strip(), name, parameters)


def abi() -> Iterator[str]:
    yield '#include "check.h"\nint main(void) {'
    for name in re.findall(r"^#define (KDI_\w+) \S", HEADER, re.MULTILINE):
        yield f'printf("{name} %.15g", (double)({name}));'
        if re.match(r"KDI_(OK$|END$|TIMEOUT$|ERR_|REJECT_(?!REASONS))", name):
            yield f'CHECK(strcmp(kdi_status_name({name}), "unknown") != 0);'
            yield f'printf(" %s", kdi_status_name({name}));'
        yield 'puts("");'
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", HEADER, re.DOTALL):
        yield f'printf("{name} %zu:", sizeof({name}));'
        for field in re.findall(r"(\w+)(?:\[\d+\])?;", body):
            size = f"sizeof((({name} *)0)->{field})"
            yield f'printf(" {field} %zu+%zu", offsetof({name}, {field}), {size});'
        yield 'puts("");'
    for result, name, parameters in functions():
        yield f'puts("{name}({", ".join(each.type for each in parameters)}) {result}");'
    yield "}"


def nulls() -> Iterator[str]:
    yield '#include "nulls.h"\nstatic void pass_each_null(void) {'
    for result, name, parameters in functions():
        if name.endswith("_close"):
            yield f"{name}({', '.join('NULL' for _ in parameters)});"
            continue
        for null in parameters:
            if null.is_pointer() and null.name not in OPTIONAL:
                values = (
                    "NULL" if each is null else each.valid() for each in parameters
                )
                call = f"{name}({', '.join(values)})"
                assert result == "kdi_status", f"{name} cannot report a NULL"
                yield f'FAILS_SAYING({call}, KDI_ERR_NULL, "`{null.name}`");'
    yield "}"
    yield from inherited_handles()


def inherited_handles() -> Iterator[str]:
    handles: dict[str, str | None] = {}
    for function in functions():
        if function.name.endswith("_close"):
            kind = function.parameters[0].type
            value = VALID.get(kind, VALID.get(f"const {kind}"))
            handles[kind] = handles[f"const {kind}"] = value
    yield "static void pass_each_inherited_handle(void) {"
    for result, name, parameters in functions():
        if any(handles.get(each.type) for each in parameters):
            values = (handles.get(each.type) or each.valid() for each in parameters)
            call = f"{name}({', '.join(values)})"
            if result == "void":
                yield f"{call};"
            else:
                yield f'FAILS_SAYING({call}, KDI_ERR_ORDER, "forked");'
    yield "}"


def names() -> Iterator[str]:
    return iter(sorted(function.name for function in functions()))


if __name__ == "__main__":
    print(*{"abi": abi, "nulls": nulls, "names": names}[sys.argv[1]](), sep="\n")
