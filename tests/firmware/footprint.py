#!/usr/bin/env python3
"""Prints the flash that a linked Thumb image takes, and the most stack that its kdi_* calls can.

usage: footprint.py ELF

The stack figure is a bound over every path: the deepest chain of calls in the disassembly, with
each function charged for every push and reservation that it has.
"""

import re
import subprocess
import sys
from dataclasses import dataclass, field


@dataclass
class Function:
    frame: int = 0
    callees: set[str] = field(default_factory=set)
    calls_pointer: bool = False


def binutils(tool: str, *args: str) -> str:
    return subprocess.check_output([f"arm-none-eabi-{tool}", *args], text=True)


def stack_taken(operation: str, operands: str) -> int:
    if operation.startswith("push") or (
        operation.startswith("stmdb") and "sp!" in operands
    ):
        return 4 * len(operands[operands.index("{") :].split(","))
    if operation.startswith("sub") and (
        size := re.match(r"sp, (?:sp, )?#(\d+)", operands)
    ):
        return int(size[1])
    if size := re.search(r"\[sp, #-(\d+)\]!", operands):
        return int(size[1])
    if operation.startswith("vpush") and (
        span := re.match(r"{d(\d+)(?:-d(\d+))?}", operands)
    ):
        return 8 * (int(span[2] or span[1]) - int(span[1]) + 1)
    if operands.startswith("sp") and not operation.startswith(("add", "ldm", "stmia")):
        sys.exit(f"cannot bound the stack across `{operation} {operands}`")
    return 0


def functions_in(elf: str) -> dict[str, Function]:
    functions: dict[str, Function] = {}
    name = ""
    for line in binutils("objdump", "-d", "--no-show-raw-insn", elf).splitlines():
        if label := re.fullmatch(r"[0-9a-f]+ <(.+)>:", line):
            name = label[1]
            functions[name] = Function()
        elif instruction := re.match(r" *[0-9a-f]+:\t(\S+)\t([^\t]+)", line):
            operation, operands = instruction.groups()
            function = functions[name]
            function.frame += stack_taken(operation, operands)
            target = re.search(r"<([^+]+)>", operands)
            if target and (target[1] != name or operation == "bl"):
                function.callees.add(target[1])
            function.calls_pointer |= (
                operation.startswith(("blx", "bx")) and operands != "lr"
            )
    return functions


def stack_bound(functions: dict[str, Function]) -> int:
    entries = {name for name in functions if name.startswith("kdi_")}
    called = entries.union(*(function.callees for function in functions.values()))
    # The linker drops what is unused, so a function that nothing calls is reached by pointer.
    pointed_at = functions.keys() - called

    def deepest(name: str, callers: tuple[str, ...]) -> int:
        if name in callers:
            sys.exit(f"cannot bound the stack, because {name} is recursive")
        function = functions[name]
        callees = function.callees | (pointed_at if function.calls_pointer else set())
        return function.frame + max(
            (deepest(one, (*callers, name)) for one in callees), default=0
        )

    return max(deepest(entry, ()) for entry in entries)


def flash(elf: str) -> int:
    text, data = binutils("size", elf).splitlines()[1].split()[:2]
    return int(text) + int(data)


if __name__ == "__main__":
    print(flash(sys.argv[1]), stack_bound(functions_in(sys.argv[1])))
