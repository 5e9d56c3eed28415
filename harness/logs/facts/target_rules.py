"""The lines of a log that state a target platform, grouped by reliability."""

from harness.logs.facts.index import FactRule
from harness.logs.facts.triples import ARCHITECTURE, TRIPLE

_ARCHITECTURE_KEYWORDS = ("86", "amd64", "aarch64", "arm", "ppc64", "s390x", "riscv64", "loong", "mips")
_OPERATING_SYSTEM_KEYWORDS = ("-linux", "-uclinux", "-eabi", "-elf", "-mingw32", "-darwin", "bsd")
_CANONICAL_NAME = r"(?:\(cached\) )?(\w+-[\w.-]+)"
_COMPILER_CHECK = (
    r"(?:^checking for (?:\S*g?cc|\S*[gc]\+\+|C compiler)\.\.\.|Check for working (?:C|CXX) compiler:"
    r"|compiler for the host machine:) "
)

# The configuration of the compiler that builds the project.
CONFIGURED_RULES = (
    FactRule("_COMPILER_TARGET", rf"CMAKE_(?:C|CXX)_COMPILER_TARGET(?::\w+)?=['\"]?{TRIPLE}"),
    FactRule(
        "-target", rf"""(?:{_COMPILER_CHECK}|\b(?:CC|CXX|CFLAGS)=['"])[^'"]{{0,300}}?-target[= ]{TRIPLE}"""
    ),
    FactRule(
        ("checking for ", "Check for working", "the host machine"),
        rf"{_COMPILER_CHECK}(?:\(cached\) |\S*ccache )*(?:\S*/)?{TRIPLE}[\d.]*-\w",
    ),
)
_OPENWRT_DIRECTORY = r"(?:staging|build)_dir/(?:toolchain|target)-"
_OPENWRT_CPU = rf"{_OPENWRT_DIRECTORY}(x86_64|[a-z\d]+)[^\s/]*?"
_PLATFORMIO_PACKAGE = r"(?:^- |^PACKAGES: (?:.*, )?)toolchain-"
# vcpkg names the failing port with its triplet: zlib:arm64-android.
_VCPKG_KEYWORDS = ("Package: ", "failed with: ")
_VCPKG_PORT = r"(?:^Package:|[Bb]uilding(?: package)?) [\w-]+(?:\[\S*\])?:"
_ANDROID_ABI = r"(?:^\[|ANDROID_ABI=|/(?:obj/local|\.cxx/\S+|\.externalNativeBuild/\S+)/)"
OPENWRT_RULES = (
    FactRule(
        "_eabi/",
        rf"{_OPENWRT_DIRECTORY}(arm)_[^\s/]*?_(musl)[\d.-]*_eabi/(?!stamp)",
        r"\1-openwrt-linux-\2gnueabi",
    ),
    FactRule("_musl", rf"{_OPENWRT_CPU}_musl[\d.-]*/(?!stamp)", r"\1-openwrt-linux-musl"),
    FactRule("_glibc", rf"{_OPENWRT_CPU}_glibc[\d.-]*/(?!stamp)", r"\1-openwrt-linux-gnu"),
    FactRule("_uClibc", rf"{_OPENWRT_CPU}_uClibc[\d.-]*/(?!stamp)", r"\1-openwrt-linux-uclibc"),
)
# BitBake's work directory is named after the CPU tuning or the machine, not after the triple's CPU.
YOCTO_RULES = (
    FactRule("hf-", r"/work/\w+hf(?:-\w+){0,3}?-(\w+-linux-(?:gnu|musl)eabi)/", r"arm-\1hf"),
    FactRule("eabi/", r"/work/[\w-]+?-(\w+-linux-(?:gnu|musl)eabi)/", r"arm-\1"),
    FactRule(
        ("/work/cortexa", "/work/qemuarm64"),
        r"/work/(?:cortexa\d\d|qemuarm64)[\w-]*?-(\w+-linux(?:-musl)?)/",
        r"aarch64-\1",
    ),
    FactRule(
        ("/work/core", "x86_64-", "/work/x86-64"),
        r"/work/(?:core\w+-64|\w+x86_64|x86-64-v\d)-(\w+-linux(?:-musl)?)/",
        r"x86_64-\1",
        max_lines=20,
    ),
)
# Evidence of a cross toolchain, which does not apply to a failing command that runs the host's compiler.
CROSS_RULES = (
    FactRule(("cc (", "++ ("), rf"(?:^|^compiler: ){TRIPLE}-g?(?:cc|\+\+)\S* \("),
    *OPENWRT_RULES,
    FactRule(("/gcc/avr/", "avr-g", ":avr:"), r"/gcc/avr/|/avr-g(?:cc|\+\+)|^FQBN: \w+:avr:", "avr"),
    # crosstool-NG's summary of the toolchain that it builds.
    FactRule(" target = ", rf"^target = {TRIPLE}"),
    FactRule("arm64-v8a", rf"{_ANDROID_ABI}arm64-v8a\b", "aarch64-linux-android", max_lines=50),
    FactRule("armeabi", rf"{_ANDROID_ABI}armeabi\b", "arm-linux-androideabi", max_lines=50),
    FactRule("TARGET_SYS", r'^TARGET_SYS += "(\S+)"'),
    FactRule("CROSS_COMPILE=", rf"CROSS_COMPILE=['\"]?(?:[^\s=]*/)?{TRIPLE}"),
    FactRule("--target-arch", r"tuxmake .*--target-arch[= ](\w+)"),
    FactRule("TARGET = Some(", r'^TARGET = Some\("?([\w-]+)'),
    FactRule("--target", rf"(?:cargo|cross|maturin).* --target[= ]{TRIPLE}"),
    FactRule("--target=", rf"\bclang[\w+.-]* (?:\S+ ){{0,4}}--target={TRIPLE}"),
    FactRule("target_platform", r"target_platform\W{1,12}linux-(\w+)"),
    # PlatformIO names its toolchain packages after the chip family.
    FactRule("toolchain-", rf"{_PLATFORMIO_PACKAGE}(?:gccarmnoneeabi|rp2\d+|arm)\S* [@\d]", "arm-none-eabi"),
    FactRule("toolchain-", rf"{_PLATFORMIO_PACKAGE}atmelavr [@\d]", "avr"),
    FactRule("toolchain-", rf"{_PLATFORMIO_PACKAGE}xtensa32 [@\d]", "xtensa-esp32-elf"),
    FactRule("toolchain-", rf"{_PLATFORMIO_PACKAGE}xtensa [@\d]", "xtensa-lx106-elf"),
    FactRule("/esp-idf/", r"/esp-idf/(?:components/)?(xtensa)/", r"\1-esp-elf"),
    FactRule("toolchain-", rf"{_PLATFORMIO_PACKAGE}(xtensa|riscv32)-(esp\w*)(?:-elf)? [@\d]", r"\1-\2-elf"),
)
# What the build system or the package builder reports as the platform to build for.
DECLARED_RULES = (
    FactRule("host system type", rf"checking host system type\.\.\. {_CANONICAL_NAME}"),
    # xbps-src and Portage also name the C library.
    FactRule(": building ", rf"^=> \S+: building .*for {ARCHITECTURE}-musl", r"\1-linux-musl"),
    FactRule(": building ", rf"^=> \S+: building .*for {ARCHITECTURE}\.\.\."),
    FactRule("elibc_musl", rf"^\* USE: .*?(?<!\S){ARCHITECTURE} .*elibc_musl", r"\1-linux-musl"),
    FactRule("elibc_glibc", rf"^\* USE: .*?(?<!\S){ARCHITECTURE} .*elibc_glibc"),
    FactRule(_VCPKG_KEYWORDS, rf"{_VCPKG_PORT}(\w+)-(?:linux|android|osx|windows)\b"),
    # The kernel test robot. The kernel's other architecture names cover several word sizes or byte orders.
    FactRule("config: ", r"^config: +(x86_64|i386|arm64|arm|m68k|alpha|hexagon)-\w"),
    # KernelCI.
    FactRule(" on (", rf"^## \S+ on \({ARCHITECTURE}\):"),
    FactRule("config: ", r"^config: +s390-\w", "s390x"),
    FactRule("config: ", r"^config: +loongarch-\w", "loongarch64"),
    FactRule("--host=", rf"configure\b.* '?--host={TRIPLE}"),
    FactRule("Host Architecture: ", r"^Host Architecture: (\w+)"),
    FactRule("host architecture ", r"dpkg-buildpackage: .*host architecture (\w+)"),
    # sbuild's title, without its frame.
    FactRule(" +0000 |", rf"^\S+ \d\S* \({ARCHITECTURE}\) +\w\w\w, "),
    FactRule("termux - ", r"^termux - building \S+ for arch (\w+)"),
    FactRule("for architecture ", r"^Undefined symbols for architecture (\w+)"),
    # Meson's CPU family omits the byte order.
    FactRule("Host machine cpu: ", r"Host machine cpu: (ppc64le|mips(?:64)?el)$"),
    FactRule("Host machine cpu family", r"Host machine cpu family: (\w+)"),
    FactRule("CMAKE_SYSTEM_PROCESSOR", r"-DCMAKE_SYSTEM_PROCESSOR(?::\w+)?=['\"]?(\w+)"),
    FactRule(
        ("Building for target ", "Building target platforms"),
        r"Building (?:for target|target platforms:) (?!noarch)(\w+)",
    ),
    FactRule("CHOST=", rf"CHOST=\"?{TRIPLE}"),
    FactRule(" ARCH=", r"\bmake\b.* ARCH=(arm64|x86_64|s390x?)\b"),
)
BUILD_MACHINE_RULES = (
    FactRule("build system type", rf"checking build system type\.\.\. {_CANONICAL_NAME}"),
    FactRule("BUILD_SYS", r'^BUILD_SYS += "(\S+)"'),
    FactRule("Build Architecture: ", r"^Build Architecture: (\w+)"),
)
# The machine that ran the build, which is the target unless the build is a cross build.
MACHINE_RULES = (
    FactRule("' arch '", r"^Building \S+ for project .* arch '(\w+)'"),
    FactRule("BUILD_ARCH=", r"^Using BUILD_ARCH=(\w+)"),
    FactRule(
        ("/mock/", "chroot", " Config("),
        rf"(?:/var/lib/mock/|chroot\W{{1,4}}| Config\()[\w.+-]+?-{ARCHITECTURE}\b",
    ),
    FactRule("Target: ", rf"^Target: {TRIPLE}"),
    FactRule("for kernel ", r"^DKMS make\.log for \S+ for kernel \S+ \((\w+)\)"),
    FactRule("building for: ", rf"^building for: FreeBSD .* {ARCHITECTURE}$"),
    FactRule("using node@", r"^gyp info using node@\S+ \| linux \| (x64|arm64|arm|s390x|riscv64)$"),
    # MSYS2's environments.
    FactRule("msys", r"\bmsys\w*[\\/](?:mingw|ucrt|clang)64[\\/]", "x86_64-w64-mingw32", max_lines=20),
    FactRule("msys", r"\bmsys\w*[\\/](?:mingw|clang)32[\\/]", "i686-w64-mingw32", max_lines=20),
    FactRule("msys", r"\bmsys\w*[\\/]clangarm64[\\/]", "aarch64-w64-mingw32", max_lines=20),
    FactRule("UNAME_M", r"UNAME_M: +(\w+)"),
    FactRule("build/temp.", r"build/temp\.(?:linux|macosx-[\d.]+)-([a-z0-9_]+)"),
    FactRule(("macOS: ", "OS X: "), r"^(?:macOS|OS X): [\d.]+-(\w+)"),
    FactRule("Linux ", rf"\bLinux \S.{{0,200}} {ARCHITECTURE} (?:GNU/)?Linux\b"),
    FactRule("/alpine/", r"^fetch \S+/alpine/\S+/(\w+)/APKINDEX"),
    FactRule(("Get:", "Unpacking "), r"^(?:Get:\d+ \S+ \S+ |Unpacking [\w.+-]+:)(?!all\b)" + ARCHITECTURE),
)
# The vendors `*sdk` of Yocto and `build_*` of crosstool-NG mark programs for the build machine.
ANY_TRIPLE = FactRule(
    _OPERATING_SYSTEM_KEYWORDS, rf"(?<![\w.])(?!\w+-(?:\w+sdk|build_\w+)-){TRIPLE}(?![a-z])", max_lines=100
)
LAST_RESORT_RULES = (
    # Spack's installation prefixes name the operating system and the microarchitecture.
    FactRule(
        "/spack/",
        r"/spack/(?:\S*/)?linux-(?:[\w.]+-)?(?:x86_64|\w+(?:well|lake|bridge)|zen|nehalem|westmere)\w*/",
        "x86_64",
    ),
    FactRule(
        "/spack/",
        r"/spack/(?:\S*/)?linux-(?:[\w.]+-)?(?:aarch64|neoverse|graviton|a64fx|thunderx)\w*/",
        "aarch64",
    ),
    FactRule(
        _ARCHITECTURE_KEYWORDS,
        rf"(?i:\b(?:host|machine|arch|architecture|platform|system|target)(?: type)?\W{{1,6}}(?:linux\W)?)"
        rf"{ARCHITECTURE}\b",
        max_lines=100,
    ),
    FactRule("Build machine cpu family", r"Build machine cpu family: (\w+)"),
    # An installed RPM package, in a list or by its full name.
    FactRule((".fc", ".el"), rf"^\S+ +{ARCHITECTURE} +\d\S*\.(?:fc|el)\d", max_lines=50),
    FactRule((".fc", ".el"), rf"\.(?:fc|el)\d\w*\.{ARCHITECTURE}\b", max_lines=50),
    FactRule("musllinux_", rf"musllinux_\d_\d_{ARCHITECTURE}\.whl", r"\1-linux-musl"),
    FactRule("manylinux", rf"manylinux[\d_]+_{ARCHITECTURE}\.whl"),
    # A cross build installs conda's compiler for linux-64 too.
    FactRule("_linux-", r"^g(?:cc|xx)(?:_impl)?_linux-(?!64)(\w+):? "),
    FactRule("_linux-64", r"^g(?:cc|xx)(?:_impl)?_linux-64:? ", "x86_64"),
    FactRule("_osx-arm64", r"^clang\w*_osx-arm64:? ", "arm64-apple-darwin"),
    # The Linux kernel's architecture directories.
    FactRule("arch/arm", r"(?:^|[\s/])arch/(arm64|arm)/", max_lines=20),
    FactRule(
        _ARCHITECTURE_KEYWORDS,
        rf"(?:/|(?<!prebuilt/)linux[_-](?:[\w.]+-)?){ARCHITECTURE}(?:/|\.whl| |$)",
        max_lines=100,
    ),
    FactRule("-march=x86-64", r" -march=(x86-64)\b", "x86_64"),
    FactRule(".rpm", rf"\.{ARCHITECTURE}\.rpm\b"),
)
PLATFORM_RULES = (
    FactRule(("macOS: ", "OS X: "), r"^(?:macOS|OS X): \d", "macOS"),
    FactRule(
        ("Apple", "/Library/Developer/", "Xcode"),
        r"Apple ?(?:[Cc]lang|LLVM)|/Library/Developer/|Xcode\S*\.app/",
        "macOS",
    ),
    FactRule(_VCPKG_KEYWORDS, rf"{_VCPKG_PORT}\w+-android", "Android"),
    FactRule(_VCPKG_KEYWORDS, rf"{_VCPKG_PORT}\w+-osx", "macOS"),
    FactRule(_VCPKG_KEYWORDS, rf"{_VCPKG_PORT}\w+-windows", "Windows with MSVC"),
    FactRule("for architecture ", r"^Undefined symbols for architecture ", "macOS"),
    FactRule("termux", r"/data/data/com\.termux/|/\.termux-build/|^termux - building ", "Android"),
    FactRule(
        ("MSVC", "cl.exe", "error C", "error LNK"),
        r"identification is MSVC|[\\/]MSVC[\\/].*cl\.exe|: (?:fatal )?error (?:C|LNK)\d{4}: ",
        "Windows with MSVC",
    ),
    FactRule(
        ("ndk", "NDK"), r"(?i)[\\/](?:android-)?ndk[\w.-]*[\\/](?:[\d.]+[\\/])?toolchains[\\/]", "Android"
    ),
    FactRule(
        ("FreeBSD", "/usr/ports/"),
        r"^FreeBSD clang version|^building for: FreeBSD |/wrkdirs/usr/ports/",
        "FreeBSD",
    ),
)
# The failed package of BitBake, Buildroot or OpenWrt.
FAILED_PACKAGE = FactRule(
    ("ERROR: ", "/.stamp_"),
    r"^ERROR: (\S+) (?:do_\w+: |failed to build)|\*\*\* \[.*/build/([^/]+)/\.stamp_",
)
