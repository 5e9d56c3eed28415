"""The status lines that build tools print around diagnostics."""

from typing import Literal

import msgspec

from harness.core.lazy_patterns import LazyPattern

# header: a step failed, and its output follows (ninja, Bazel).
# trailer: a step failed, and its output precedes (make, Cargo).
# ignored: a step failed, and the build continued.
# progress: the output of another step begins.
# job-failure: a whole stage or job failed.
# unit-name: the compiler names the unit of the preceding errors.
MarkerRole = Literal["header", "trailer", "ignored", "progress", "job-failure", "unit-name"]

# Text that shows that a build or one of its stages succeeded.
SUCCESS_PHRASES = (
    b"Status: successful", b"Successfully installed", b"Successfully built", b"test result: ok",
    b"Build completed successfully", b"Job succeeded", b"Finished: SUCCESS", b"build exited with 0",
    b"exporting to image", b"Wrote: /", b"* DONE (", b"BUILD SUCCESSFUL", b"-- Configuring done",
    b"config.status: creating", b"finished with status 'done'", b"100% tests passed", b"and all succeeded",
    b">>> Source compiled.", b"configure: exit 0", b"Build targets in project", b"] target(s) in ",
    b"dpkg-deb: building package", b"Build succeeded", b"[100%] Built target", b"[SUCCESS] Took",
)  # fmt: skip
_MAKE_ERROR = LazyPattern(
    r"(?:(?:make|scons)(?:\.exe)?(?:\[\d+\])? ?: (?:\*\*\* )?|^\*\*\* )"
    r"\[(?:[^\]]{0,500}?(?::\d+|>) ?(?:: |：))?([^\]]{1,1000})\] (\D.*)"
)
_BAZEL_ERROR = LazyPattern(
    r"ERROR: .{1,1000}?:\d+:\d+: (?:Compiling (\S+)|Linking (\S+)|.{1,500}?)(?: \[for \w+\])? failed[: ]"
)
_PROGRESS = LazyPattern(r"\[ ?[\d,]+ ?/ ?[\d,]+[\] ]|\[ *\d+% \d+/\d+|ninja: |INFO: |Target //")
_CARGO_ERROR = LazyPattern(
    r"error: (?:[Cc]ould not compile|failed to run custom build command for) `([^` ]+)"
)
_COMMAND_ERROR = LazyPattern(
    r"error: [Cc]ommand ['\"].* failed"
    r"|(?:(?:Internal )?error occurred(?: in cc-rs)?|ToolExecError): [Cc]ommand "
    r"|process didn't exit successfully: `\S*rustc"
)
_BOOST_BUILD_ERROR = LazyPattern(r"\.\.\.failed \S+ (\S+)\.\.\.$")
_JOB_ERROR = LazyPattern(
    r"(?:Error: )?(?:Process completed with exit code|Bash exited with code|Done. Your build exited with)"
    r" '?[1-9]"
    r"|ERROR: (?:Job failed|failed to (?:solve|build):|Task .* failed|Build did NOT)|\* ERROR: \S+ failed"
    r"|error: (?:Bad exit status|builder for .* failed|Cannot build ')|dpkg-buildpackage: error"
    r"|The command .* (?:returned a non-zero code|exited with [1-9])"
)
_STAGE_ERROR = LazyPattern(
    r"ERROR: (?:oe_runmake failed|Failed building wheel|compilation failed|configuration failed)"
    r"|error: (?:subprocess-exited-with-error|metadata-generation-failed)|test result: FAILED"
    r"|Last \d+ lines from \S*/Homebrew/|g?make(?:\[\d+\])?: \*\*\* (?!Waiting|Deleting).*Stop\.$"
)
# BitBake, pip, Nix and Homebrew print these reports before the output of the step that failed.
LEADING_REPORT = LazyPattern(
    r"ERROR: oe_runmake failed|error: (?:subprocess-exited-with-error|builder for .* failed|Cannot build ')"
    r"|Last \d+ lines from "
)
_NVCC_UNIT = LazyPattern(r'\d+ (?:catastrophic )?errors? detected in the compilation of "(.*\.cu)"')
_FAILED_PROBE = LazyPattern(r"configure:\d+: \$\? = [1-9]")
_CLEAN_TARGET = LazyPattern(r"(?:dist|real|maintainer-)?clean\b")
# Every failure marker contains one of these.
_KEYWORDS = (
    "***",
    "rror",
    "ERROR",
    "FAILED",
    "xit",
    "ignored)",
    "...failed",
    "$? = ",
    "non-zero code",
    "Last ",
)


class Marker(msgspec.Struct):
    role: MarkerRole
    text: str
    target: str | None = None
    source: str | None = None
    crate: str | None = None
    # make's description of the exit status: "Error 1", "Killed".
    exit_status: str = ""
    quotes_command: bool = False
    # The job's final status, which no later success message overrides.
    is_final: bool = False


def parse_marker(text: str) -> Marker | None:
    text = text.lstrip()
    if text.startswith(("[", "ninja: ", "INFO: ", "Target //")) and _PROGRESS.match(text):
        return Marker("job-failure" if text.startswith("ninja: error") else "progress", text)
    for keyword in _KEYWORDS:
        if keyword in text:
            return _parse_failure_marker(text)
    return None


def _parse_failure_marker(text: str) -> Marker | None:
    if text.startswith("FAILED: Build did NOT"):
        return Marker("job-failure", text)
    if text.startswith("FAILED: "):
        targets = text[8:].partition("] ")[2] if text.startswith("FAILED: [code=") else text[8:]
        # Spaces separate a step's outputs, but may also occur in a path.
        return Marker(
            "header", text, targets if targets.endswith((".o", ".obj")) else targets.partition(" ")[0]
        )
    if ("*** [" in text or text.endswith("ignored)")) and (match := _MAKE_ERROR.search(text[:2000])):
        return Marker(
            "ignored" if text.endswith("(ignored)") else "trailer", text, match[1], exit_status=match[2]
        )
    if text.startswith("*** Error code "):
        # BSD make does not name the target.
        return Marker("ignored" if text.endswith("(ignored)") else "trailer", text)
    if match := _BAZEL_ERROR.match(text):
        return Marker("header", text, match[2], source=match[1], quotes_command=True)
    if match := _CARGO_ERROR.match(text):
        return (
            Marker("trailer", text, crate=match[1]) if "compile" in text[:30] else Marker("job-failure", text)
        )
    if _COMMAND_ERROR.match(text):
        return Marker("trailer", text, quotes_command=True)
    if match := _BOOST_BUILD_ERROR.match(text):
        return Marker("trailer", text, match[1])
    if match := _NVCC_UNIT.match(text):
        return Marker("unit-name", text, source=match[1])
    if _FAILED_PROBE.match(text):
        return Marker("ignored", text)
    if _JOB_ERROR.match(text):
        return Marker("job-failure", text, is_final=True)
    if _STAGE_ERROR.match(text) and not _CLEAN_TARGET.search(text):
        return Marker("job-failure", text)
    return None
