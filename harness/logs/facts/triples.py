"""Target triples and architecture names as logs print them."""

from harness.core.lazy_patterns import LazyPattern
from harness.logs.paths import get_base_name

_CPU = (
    r"(?:aarch64|arm|thumb|x86_64|amd64|powerpc|ppc|riscv|s390|i[3-6]86|mips|loongarch|sparc|m68k|hppa|alpha"
    r"|xtensa|sh[2-4]|or1k|microblaze|nios2|arc|wasm32|csky|hexagon|msp430|bfin|nds32|ia64|tricore|rl78|v850)\w*"
)
_SYSTEM = (
    r"(?:(?:uc)?linux(?:-(?:gnu|musl|android|uclibc)\w*)?|eabi(?:hf)?|elf|mingw32(?:ucrt)?|darwin|ios|uclibc"
    r"|(?:free|net|open)bsd|windows-(?:gnu|msvc)|cygwin|solaris|wasi|emscripten|rtems\d*)"
)
# Each of these patterns has one group.
TRIPLE = rf"({_CPU}(?:-\w+){{0,2}}-{_SYSTEM})"
ARCHITECTURE = (
    r"(x86[_-]64|amd64|aarch64|arm64|armhf|armel|armv[5-8]\w*|ppc64(?:le|el)?|s390x|riscv64|i[3-6]86"
    r"|loong(?:arch)?64|mips(?:64)?(?:el)?)"
)
_DRIVER_PREFIX = LazyPattern(rf"(?:{TRIPLE}[\d.]*|(avr))-\w")
# Every distribution that derives from Yocto has a vendor name of its own.
_SDK_VENDOR = LazyPattern(
    r"-(?:buildroot|openwrt|none|w64|esp\w*|lx106|zephyr|android\w*|snps"
    r"|poky|oe|oe4t|xilinx|fslc?|tdx|ostl|wrs|agl|openbmc|webos|rdk|phytec)(?:-|$)"
)


def parse_driver_triple(program: str) -> str | None:
    """Return the target prefix of a compiler's name: `arm-none-eabi` for `/opt/arm-none-eabi-gcc`."""
    match = _DRIVER_PREFIX.match(get_base_name(program)[:200])
    return match and (match[1] or match[2])


def is_sdk_triple(triple: str) -> bool:
    """Return whether `triple` names a toolchain that is built separately from the host's compiler."""
    return triple == "avr" or _SDK_VENDOR.search(triple) is not None
