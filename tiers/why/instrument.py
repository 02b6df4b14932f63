"""Rewrites a compiler's assembly so that it reports to `note` in model.c as it runs.

A *block* is a run of instructions with no branch into or out of its middle. A call goes before
each block and each access to memory, and restores every register, so the code is otherwise the
very code that is timed. The call's *site* is three times the instruction's index, plus its kind.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from tiers.grading.isolation import HandInError
from tiers.testing import compiler
from tiers.why.instructions import BRANCH, FLOAT_REGISTER, STORE, width

BLOCK, READ, WRITE = KINDS = range(3)
# We cannot see into the C library, so its copies are read from their arguments.
COPY = re.compile(r"(?:callq?|jmpq?|bl?) \*?\W?_*mem(cpy|move|set)\b")


@dataclass
class Program:
    """The instructions of a file, which `rewrite` fills in."""

    #: The address of the function `note`.
    note: int
    text: list[str] = field(default_factory=list)
    #: For each instruction, the latest line of the file itself, or 0. Headers do not count.
    lines: list[int] = field(default_factory=list)
    #: The index at which each block starts, and of the instruction that follows each label.
    starts: list[int] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)

    def rewrite(self, assembly: str, source: Path) -> str:
        """Add the calls to the assembly that was made of `source`."""
        cpu = X86 if compiler.X86 else Arm
        ours = re.findall(rf'file\s+(\d+) .*["/\\]{re.escape(source.name)}"', assembly)
        assembly, statements = re.sub(r"\b(rep|lock);", r"\1 ", assembly), []
        for line in re.sub(r"(?m)^\s*([\w.$]+:)", r"\1\n", assembly).splitlines():
            is_directive = re.match(r"\s*\.", line)  # It may hold a string, with any character.
            statements += [line] if is_directive else re.sub(cpu.COMMENT, "", line).split(";")
        statements = [x.strip() for x in statements if x.strip() and ".loh" not in x]
        targets = {x.split()[-1] for x in statements if BRANCH.match(x)}

        rewritten, line_number, starts_block, in_prologue = [], 0, True, False
        for statement in statements:
            if found := re.match(r"\.(?:loc|cv_loc\s+\d+)\s+(\d+) ([1-9]\d*)", statement):
                line_number = int(found[2]) if found[1] in ours else line_number
            elif statement.startswith((".seh_proc", ".seh_endprologue")):
                in_prologue = "proc" in statement.split()[0]  # Windows allows it only 255 bytes.
            elif statement.endswith(":"):
                self.labels[label := statement[:-1]] = len(self.text)
                starts_block |= label in targets or not label.startswith((".", "L"))
            elif statement[0].isalpha() and "=" not in statement:
                statement, site = " ".join(statement.split()), len(KINDS) * len(self.text)
                if starts_block:
                    self.starts.append(len(self.text))
                    rewritten.append(cpu.call(site + BLOCK, "", 0))
                for kind, address, size in [] if in_prologue else cpu.accesses(statement):
                    rewritten.append(cpu.call(site + kind, address, size))
                self.text.append(cpu.readable(statement))
                self.lines.append(line_number)
                starts_block = bool(BRANCH.match(statement))
                statement = cpu.far_reaching(statement)
            rewritten.append(statement)
        pieces = {f"note{i}": self.note >> 16 * i & 0xFFFF for i in range(3)}
        return "\n".join([*rewritten, Template(cpu.STUB).safe_substitute(pieces, note=self.note)])


#: READ or WRITE, code that puts the address in the first argument, and the bytes.
Access = tuple[int, str, int | str]


class X86:
    """Compilers write AT&T's syntax, which puts the result last."""

    COMMENT = "#.*"
    MEMORY = re.compile(r"([^\s,*]*)\((%\w+)?(?:, ?(%\w+)(?:, ?(\d))?)?\)")
    SAVED = ("rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "rbx")
    STUB = (
        ".text; gemm_tiers_note:;"
        + "".join(f"push %{x};" for x in SAVED)
        + "lahf; seto %al; push %rax; mov 80(%rsp), %rdx; mov %rsp, %rbx; and $-16, %rsp;"
        + "movabs $$$note, %rax; call *%rax; mov %rbx, %rsp; pop %rax; add $127, %al; sahf;"
        + "".join(f"pop %{x};" for x in reversed(SAVED))
        + "ret;"
    ).replace(";", "\n")

    @staticmethod
    def call(site: int, address: str, size: int | str) -> str:
        # A function may keep data in the 128 bytes below the stack pointer. Its addresses on the
        # stack come out four lines too low, which changes no count.
        size = f"lea {size}, %rsi" if isinstance(size, str) else f"mov ${size}, %esi"
        return (
            f"lea -240(%rsp), %rsp\npush %rdi\npush %rsi\n{address}\n{size}\npush ${site}\n"
            "call gemm_tiers_note\npop %rsi\npop %rsi\npop %rdi\nlea 240(%rsp), %rsp"
        )

    @classmethod
    def accesses(cls, statement: str) -> list[Access]:
        if found := COPY.match(statement):
            to, source, length = ("rcx", "rdx", "r8") if os.name == "nt" else ("rdi", "rsi", "rdx")
            both = [(WRITE, to), (READ, source)][: 1 if found[1] == "set" else 2]
            return [(kind, f"mov %{x}, %rdi", f"(%{length})") for kind, x in both]
        if found := re.match(r"rep (movs|stos)([blq])", statement):
            both = [(WRITE, "rdi"), (READ, "rsi")][: 1 if found[1] == "stos" else 2]
            scale = {"b": 1, "l": 4, "q": 8}[found[2]]
            return [(kind, f"mov %{x}, %rdi", f"(,%rcx,{scale})") for kind, x in both]
        found = cls.MEMORY.search(statement)
        if not found or re.match("lea|nop|prefetch", statement) or re.search("[@:]", found[1]):
            return []
        text = cls.readable(statement)
        kind, size = WRITE if STORE.match(text) else READ, width(text)
        if "mm" not in (found[3] or ""):
            return [(kind, f"lea {found[0]}, %rdi", size)]
        # A gather has a vector of indices, which we read from the stack one at a time.
        step, load = (8, "mov") if re.match(r"\w+(gather|scatter)q", text) else (4, "movslq")
        start = f"vmovups {found[3]}, 16(%rsp)\nlea {found[1]}({found[2]}), %rdi\n{load}"
        count = min(width(found[3]) // step, width(text.partition(" ")[2].split(", ")[0]) // size)
        end = f"(%rsp), %rsi\nlea (%rdi,%rsi,{found[4] or 1}), %rdi"
        return [(kind, f"{start} {16 + step * lane}{end}", size) for lane in range(count)]

    @classmethod
    def readable(cls, statement: str) -> str:
        def bracketed(found: re.Match[str]) -> str:
            index = f"{found[3]}*{found[4]}" if found[4] else found[3]
            return f"[{' + '.join(filter(None, (found[2], index, found[1])))}]".replace("+ -", "- ")

        name, _, operands = cls.MEMORY.sub(bracketed, statement).partition(" ")
        return re.sub("[%$]", "", f"{name} {', '.join(re.split(', ?', operands)[::-1])}").strip()

    @staticmethod
    def far_reaching(statement: str) -> str:
        return statement


class Arm:
    """The same for 64-bit Arm, as Linux and as macOS write it."""

    COMMENT = "(//|;|^\\s*#).*"
    MEMORY = re.compile(r"\[(x\d+|sp)(?:, ?([^\]]*))?\]")
    SAVED = tuple(f"x{i}, x{i + 1}, [sp, {8 * i - 24}]" for i in range(3, 19, 2))
    STUB = (
        ".text; .p2align 2; gemm_tiers_note:; sub sp, sp, 144;"
        + "".join(f"stp {x};" for x in SAVED)
        + "mrs x3, nzcv; stp x3, x30, [sp, 128];"
        + "movz x3, $note0; movk x3, $note1, lsl 16; movk x3, $note2, lsl 32; blr x3;"
        + "ldp x3, x30, [sp, 128]; msr nzcv, x3;"
        + "".join(f"ldp {x};" for x in SAVED)
        + "add sp, sp, 144; ret;"
    ).replace(";", "\n")

    @staticmethod
    def call(site: int, address: str, size: int | str) -> str:
        return (
            f"stp x0, x1, [sp, -64]!\nstp x2, x30, [sp, 16]\n{address}\nmov x1, {size}\n"
            f"movz x2, {site & 0xFFFF}\nmovk x2, {site >> 16}, lsl 16\nbl gemm_tiers_note\n"
            "ldp x2, x30, [sp, 16]\nldp x0, x1, [sp], 64"
        )

    @classmethod
    def accesses(cls, statement: str) -> list[Access]:
        if found := COPY.match(statement):
            both: list[Access] = [(WRITE, "", "x2"), (READ, "mov x0, x1", "x2")]
            return both[: 1 if found[1] == "set" else 2]
        if re.search(r"\bz\d+\.[sd]", statement):
            raise HandInError("SVE cannot be traced. Add --cflags=-march=armv8.2-a to use NEON.")
        found = cls.MEMORY.search(statement)
        if not found or not re.match(r"(ld|st)(u?r|n?p|[1-4])", statement):
            return []
        base, offset = found[1], (found[2] or "0").lstrip("#")
        if re.match(r"[xw]\d", offset):
            address = f"add x0, {base}, {offset}"
        else:  # One addition takes 12 bits. We leave out the low bits of a symbol's address.
            high, low = divmod(int(offset) if re.fullmatch(r"-?\d+", offset) else 0, 4096)
            address = f"add x0, {base}, {low}\nadd x0, x0, {high * 4096}"
        registers = FLOAT_REGISTER.findall(statement) or re.findall(
            r"[xw]\w+,", statement[: found.start()]
        )
        count = (
            (int(registers[1]) - int(registers[0])) % 32 + 1
            if " - v" in statement
            else len(registers)
        )
        return [(WRITE if STORE.match(statement) else READ, address, count * width(statement))]

    @staticmethod
    def readable(statement: str) -> str:
        return statement

    @staticmethod
    def far_reaching(statement: str) -> str:
        """A branch on one bit reaches only 32 KiB, and our calls make the code much longer."""
        if not (found := re.match(r"tb(n?)z (.*), (\S+)$", statement)):
            return statement
        return f"tb{'' if found[1] else 'n'}z {found[2]}, .+8\nb {found[3]}"
