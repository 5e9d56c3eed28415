"""The lines and paths in a log that state a compiler's version, grouped by reliability."""

from harness.logs.facts.index import FactRule
from harness.logs.facts.packages import VERSION

# A version that may be only a major version.
_RELEASE = r"(\d{1,9}(?:\.\d{1,9})*)"
_STATED_COMPILER = r"^(?:-+ +)?(?:C\S* c|C|(?<=- )c)ompiler *: +"
_APT_PROGRESS = ("Setting up g", "Unpacking g")
_APT_PACKAGE = r"^(?:Setting up|Unpacking) "
_STORES = ("/nix/store/", "/gnu/store/")

# Directories of an installed GCC. The group that matches is the version.
GCC_DIRECTORIES = (
    rf"/gcc(?:-cross)?/[\w.-]+/{_RELEASE}[/-]",
    rf"/include/(?:c\+\+/|g\+\+-v){_RELEASE}[/-]",
    rf"/(?:gcc-toolset|devtoolset)-([6-9]|\d\d)/|/Cellar/gcc(?:@\d+)?/{_RELEASE}",
    # Arduino's packages for other CPUs have version numbers of their own.
    rf"/(?:avr|arm-none-eabi)-gcc/{_RELEASE}[/-]",
    # The releases of Arm, Linaro, kernel.org, Espressif and the Android NDK.
    rf"/(?:gcc-(?:arm-none-eabi-|arm-|linaro-)?|arm-gnu-toolchain-){_RELEASE}[^/\s]*/(?:[\w-]+/)?bin/",
    rf"/esp-(?:\d{{4}}r\d(?:-patch\d+)?-)?{VERSION}[_/]|-android(?:eabi)?-(4\.\d)/prebuilt/",
)
# Any compiler may include LLVM's own headers, so only programs, libc++ and built-in headers count.
CLANG_DIRECTORY = (
    rf"/(?:lib(?:64)?/clang/|llvm(?:@\d+)?[-/]?){_RELEASE}(?:_\d+)?/(?:bin/|include/(?!llvm|clang|mlir))"
)
# The GCC of an SDK: OpenWrt, PlatformIO, Buildroot, Yocto, Arduino, and Debian's bare-metal and MinGW packages.
SDK_RULES = (
    FactRule("_gcc-", rf"/(?:toolchain|\w+-sdk)-[^\s/]*?_gcc-{VERSION}[_-]"),
    FactRule("toolchain-", rf"(?:^- |^PACKAGES: (?:.*, )?)toolchain-(?!\S*ulp)\S+ (?:@ )?\S+ \({VERSION}\)"),
    FactRule("toolchain-", r"^- toolchain-(?:xtensa|riscv32)\S* @ (\d+\.\d\.\d)"),
    FactRule("host-gcc-", rf"host-gcc-(?:final|initial)[ -]{VERSION}", max_lines=20),
    FactRule("gcc-cross", rf"\bgcc-cross(?:_|-[a-z]\w*-){VERSION}(?:\.bb|-r\d)", max_lines=20),
    FactRule(("avr-gcc", "eabi-gcc"), rf"tools[\\/]+(?:avr|arm-none-eabi)-gcc[\\/]+{_RELEASE}", max_lines=20),
    FactRule(_APT_PROGRESS, rf"{_APT_PACKAGE}gcc-(?:arm-none-eabi|avr|mingw-w64-\S+) \((?:\d+:)?{_RELEASE}"),
)
# Statements about the compiler that the build was configured with.
CONFIGURED_RULES = {
    "gcc": (
        FactRule("identification is", rf"(?:identification is|host compiler) GNU {VERSION}"),
        FactRule("the host machine", rf"compiler for the host machine: .*\(gcc {VERSION}"),
        FactRule("Native C", rf"^Native C\S* compiler: .*\(gcc {VERSION}"),
        FactRule("ompiler: ", rf"{_STATED_COMPILER}(?:GNU|GCC|gcc)[ -]{_RELEASE}"),
        FactRule("--toolchain", r"tuxmake .*--toolchain[= ](?:korg-)?gcc-(\d+)"),
    ),
    "clang": (
        FactRule("identification is", rf"identification is (?:Apple)?Clang {VERSION}"),
        FactRule("the host machine", rf"compiler for the host machine: .*\(clang {VERSION}"),
        FactRule("ompiler: ", rf"{_STATED_COMPILER}(?:Apple)?[Cc]lang[ -]{_RELEASE}"),
        FactRule("--toolchain", r"tuxmake .*--toolchain[= ](?:korg-)?(?:clang|llvm)-(\d+)"),
    ),
    "rustc": (),
}
# These lines quote the banner of the compiler that built the kernel, or of FreeBSD's alternative compiler.
_OWN_BANNER = r"^(?!The kernel was built by|.{0,20}Linux version |_ALTCCVERSION).*?"
GCC_BANNER = FactRule(
    # A versioned driver, such as gcc-13, is found by its vendor.
    ("cc (", "++ (", "GNU Fortran (", " (Debian ", " (Ubuntu ", " (SUSE ", " (Homebrew ", " (GCC) "),
    rf"{_OWN_BANNER}(?<![\w+.-])(?P<program>[\w+.-]{{0,100}}(?:cc|\+\+)(?:\.\w+|-[\d.]+)?|GNU Fortran) "
    rf"\((?P<vendor>(?:[^()]|\([^()]*\)){{0,200}})\) (?P<version>{VERSION})",
    r"\g<version>",
)
_CC1_BANNER = FactRule(
    "GNU C", rf"^GNU C\S* \((?P<vendor>.{{0,200}}?)\) version (?P<version>{VERSION})", r"\g<version>"
)
_GCC_VERBOSE_BANNER = FactRule(
    "gcc version ", rf"^gcc version (?P<version>{VERSION})[^(]*(?:\((?P<vendor>.*))?", r"\g<version>"
)
_CLANG_BANNER = FactRule(
    ("clang version ", "LLVM version "),
    rf"{_OWN_BANNER}(?P<vendor>\b[A-Z]\w+ )?(?:clang|(?<=Apple )LLVM) version (?P<version>{VERSION})",
    r"\g<version>",
)
BANNER_RULES = {
    "gcc": (_GCC_VERBOSE_BANNER, GCC_BANNER, _CC1_BANNER),
    "clang": (_CLANG_BANNER,),
    "rustc": (FactRule("rustc 1.", rf"\brustc {VERSION}(?:-\w+(?:\.\d+)?)? (?:\(|running)"),),
}
# Statements about the compiler of the machine that ran the build.
INSTALLED_RULES = {
    "gcc": (
        FactRule(
            "gcc",
            r'(?:^|[ /"])gcc(?:-?\d+)?(?:-c\+\+)?(?:-|(?:\.\w+)? +(?:\w+ +)?)(?:\d:)?(\d+\.\d+\.\d+)[-+_]',
        ),
        FactRule("ing gcc (", rf"(?:Installing|Upgrading) gcc \((?:\S+ -> )?{VERSION}"),
        FactRule(_APT_PROGRESS, rf"{_APT_PACKAGE}g(?:cc|\+\+)-[\d.]+(?::\w+)? \({VERSION}"),
        # The minor version of Debian's metapackage may differ from the compiler's.
        FactRule("(4:", r"(?:^|Setting up |Unpacking )g(?:cc|\+\+) (?:is already [a-z ]+)?\(4:(\d+)\."),
        FactRule("_linux-", rf"^g(?:cc|xx)_linux-\w+:? +{VERSION}"),
        FactRule(" version... ", rf"^checking (?:for )?g(?:cc|\+\+) version\.\.\. {VERSION}"),
        FactRule(_STORES, rf"/store/\w+-(?:[\w-]+-)?gcc-(?:wrapper-)?{VERSION}", max_lines=50),
        # Spack's specs and installation prefixes.
        FactRule(("%gcc@", "/spack/"), rf"(?:%gcc@=?|/spack/linux-[\w.-]+/gcc-){VERSION}", max_lines=50),
        # The selected entry in gcc-config's list.
        FactRule("-linux-", rf"^\[\d\] \w+-\w+-linux-\w+-{_RELEASE} \*$", max_lines=20),
        FactRule("Portage ", r"^Portage \d.*, gcc-(\d+(?:\.\d+)*),"),
        FactRule("sys-devel/gcc: ", rf"^sys-devel/gcc: +(?:.*, )?{VERSION}"),
        # Debian's GCC names its own manual when it crashes.
        FactRule("README.Bugs", r"/usr/share/doc/gcc-(\d+(?:\.\d+)?)/README\.Bugs"),
        FactRule("gcc: ", rf"^(?:OS |/usr/bin/)gcc: {VERSION}"),
    ),
    "clang": (
        FactRule("clang", rf"(?:^|[ /])clang\d*-(?:\d:)?{VERSION}-\d"),
        FactRule("Installing clang", rf"Installing clang\d* \({VERSION}"),
        FactRule("_osx-", rf"^clang\w*_osx-\w+:? +{VERSION}"),
        FactRule(_STORES, rf"/store/\w+-(?:[\w-]+-)?clang-(?:wrapper-)?{VERSION}", max_lines=50),
        FactRule("Clang: ", rf"^Clang: {VERSION}"),
    ),
    "rustc": (
        FactRule("toolchains/1.", rf"toolchains/{VERSION}-"),
        # Debian's standard library has the paths of its own package build.
        FactRule("+dfsg", r"/rustc(?:-[\d.]+)?-(1\.\d+\.\d+)\+dfsg"),
    ),
}
# A version in the name of the configured compiler.
_CONFIGURED_NAME = r"(?:\b(?:CC|CXX)=|\.\.\. |working (?:C|CXX) compiler: )\S*?"
NAME_RULES = {
    "gcc": (FactRule(("gcc-", "g++-"), rf"{_CONFIGURED_NAME}g(?:cc|\+\+)-(\d+)\b(?![^\s:]*/)"),),
    "clang": (FactRule(("clang-", "clang++-"), rf"(?:{_CONFIGURED_NAME}|^\S*?)clang(?:\+\+)?-(\d+)\b"),),
    "rustc": (),
}
# Statements that do not name the family.
VERSION_RULES = (
    FactRule("ompiler version", rf"\bC(?:\+\+|XX)? [Cc]ompiler version *(?::|\.\.\.) +{VERSION}"),
    FactRule("compiler.version=", rf"^compiler\.version={_RELEASE}"),
)
# A directory of GCC anywhere in the log. clang's commands and diagnostics contain these too.
GCC_PATH_RULES = (
    FactRule("/gcc", rf"/gcc(?:-cross)?/(?P<triple>[\w.-]+)/(?P<version>{_RELEASE})/", r"\g<version>", 50),
    FactRule("/include/c++/", rf"(?<![^\s:])/usr/include/c\+\+/(?P<version>{_RELEASE})/", r"\g<version>", 20),
    # Boost.Build's output directory.
    FactRule("gcc.compile.", rf"^gcc\.compile\.\S+ \S*/gcc-(?P<version>{_RELEASE})/", r"\g<version>", 20),
)
CLANG_MENTION = FactRule(("clang", "Clang", "llvm", "LLVM"), r"(?i)clang|llvm", max_lines=1)
# CMake's identifier for a compiler that xrepro does not provide.
OTHER_FAMILY = FactRule(
    ("identification is", "- Compiler: "),
    rf"(?:The (?:C|CXX) compiler identification is|^- Compiler:) (?!GNU|GCC|Clang|AppleClang)([A-Z]\w+) {VERSION}",
)
