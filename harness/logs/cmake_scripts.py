"""Distinguishes the errors of a CMake script (`cmake -P`) from those of a project's configure step.

vcpkg's ports, ExternalProject's steps and `cmake --install` are such scripts.
"""

from itertools import takewhile

from harness.diagnostics.parsers.builder import DiagnosticBuilder
from harness.logs.blocks import BlockHistory
from harness.logs.paths import get_base_name

_MAX_ERROR_LINES = 60


def is_script_error(error: DiagnosticBuilder, line: int, history: BlockHistory) -> bool:
    """`line` is the first line of `error`. The call stack of a configure step starts in a CMakeLists.txt."""
    name = get_base_name(error.file or "")
    if error.tool != "cmake" or not name.endswith(".cmake"):
        return False
    numbers = range(line + 1, line + _MAX_ERROR_LINES)
    following = [history.get_line(number).text.strip() for number in numbers]
    block = list(takewhile(lambda text: not text.startswith(("CMake Error", "CMake Warning")), following))
    if any("CMakeLists.txt:" in text or "Configuring incomplete" in text for text in block):
        return False
    # An excerpt may omit the call stack or its end, so only a stack that other output follows is complete.
    stack_start = next((index for index, text in enumerate(block) if text.startswith("Call Stack")), None)
    has_complete_stack = stack_start is not None and any(
        text and ".cmake:" not in text and "..." not in text for text in block[stack_start + 1 :]
    )
    return has_complete_stack or name == "cmake_install.cmake" or error.message.startswith("Command failed")
