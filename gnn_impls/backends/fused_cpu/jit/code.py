"""The function that is being written, as LLVM's text, and its translation into machine code."""

import functools
import itertools
import os
import re
import sys
import threading
from collections.abc import Callable

import llvmlite.binding as llvm

from gnn_impls.backends.fused_cpu.jit.processor import CPU

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

# The small code model reads a constant in one instruction. It needs llvmlite's memory manager,
# which keeps constants near their code. Other systems get llvmlite's defaults, which differ.
_NEAR = {"reloc": "pic", "codemodel": "small"} if sys.platform == "linux" else {}

_lock = threading.RLock()
if sys.platform != "win32":  # a child would wait for ever for a thread that it does not have
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
_numbers = itertools.count()
_declarations: set[str] = set()
_waiting: dict[str, str] = {}  # instructions without an effect, by the name of their result
lines: list[str] = []


def new_name() -> str:
    return f"%v{next(_numbers)}"


def emit(instruction: str) -> str:
    """Add an instruction that has a result, and give that result's name."""
    _waiting[name := new_name()] = instruction
    return name


def effect(line: str) -> None:
    """Add a line that nothing may move past, such as a store, a jump or a label.

    What waits before it goes depth first, one register of a result after the other. In the order
    of a kernel's operations, every register of every operand would be in use at once.
    """
    operands = {name: re.findall(r"%v\d+", text) for name, text in _waiting.items()}
    used = {name for names in operands.values() for name in names}
    stack = [name for name in reversed(_waiting) if name not in used]
    # A product that was fused into a sum is left over, and must not draw its operands ahead.
    stack.sort(key=lambda name: not _waiting[name].startswith("fmul"))
    while stack:
        if needed := [name for name in operands[stack[-1]] if name in _waiting]:
            stack.append(needed[0])
        else:
            name = stack.pop()
            lines.append(f"{name} = {_waiting.pop(name)}")
    lines.append(line)


def call(result: str, intrinsic: str, *arguments: tuple[str, str]) -> str:
    """The instruction that calls one of LLVM's own functions. An argument is a type and a value."""
    _declarations.add(f"declare {result} @llvm.{intrinsic}({', '.join(t for t, _ in arguments)})")
    return f"call {result} @llvm.{intrinsic}({', '.join(map(' '.join, arguments))})"


def module(name: str, write: Callable[[], object]) -> llvm.ModuleRef:
    """The C function `name(thread, _, frame)`, whose body `write` emits."""
    with _lock:
        lines[:] = [f"define void @{name}(i64 %thread, i64 %_, ptr %frame) nounwind {{", "entry:"]
        _declarations.clear()
        _waiting.clear()
        write()
        effect("ret void }")
        text = "\n".join([*lines, "!0 = !{i32 1}", *sorted(_declarations)])
        parsed, machine = llvm.parse_assembly(text), target_machine(*CPU.target)
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        # Kernels have their own vectors, so LLVM's full pipeline would only add to the wait.
        passes = llvm.create_new_module_pass_manager()
        passes.add_dead_code_elimination_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.add_instruction_combine_pass()
        passes.run(parsed, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        return parsed


def build(name: str, write: Callable[[], object]) -> int:
    """The address of that function's machine code, which stays for the life of the process."""
    with _lock:
        name, engine = f"{name}.{next(_numbers)}", _engine()
        code = target_machine(*CPU.target).emit_object(module(name, write))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine.get_function_address(name)


def _new_machine(triple: str, cpu: str, features: str) -> llvm.TargetMachine:
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, jit=True, **_NEAR)


target_machine = functools.cache(_new_machine)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    llvm.check_jit_execution()
    machine = _new_machine(*CPU.target)  # the engine takes it over
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, bool(_NEAR) or None)
