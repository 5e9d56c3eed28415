"""The names by which builds refer to libraries: headers, -l options, pkg-config modules and packages."""

import re

# Libraries that both providers have under one name, with their headers and their library, pkg-config and
# CMake names. The first is a header. These need no download of Debian's file index.
COMMON_LIBRARIES = {
    "zlib": "zlib.h zconf.h z zlib",
    "bzip2": "bzlib.h bz2 bzip2",
    "ncurses": "curses.h ncurses.h term.h termcap.h ncurses/curses.h ncurses/ncurses.h ncurses/term.h "
    "ncursesw/curses.h ncursesw/ncurses.h curses ncurses ncursesw tinfo tinfow termcap",
    "readline": "readline/readline.h readline/history.h readline history",
    "openssl": "openssl/ssl.h openssl/* ssl crypto openssl libssl libcrypto",
    "liblzma-devel": "lzma.h lzma liblzma",
    "zstd": "zstd.h zstd libzstd",
    "expat": "expat.h expat",
    "gmp": "gmp.h gmpxx.h gmp gmpxx",
    "libffi": "ffi.h ffi libffi",
    "libpng": "png.h png png16 libpng",
    "libjpeg-turbo": "jpeglib.h jpeg libjpeg",
    "libxml2": "libxml/parser.h libxml/* xml2 libxml-2.0 libxml2",
    "pcre2": "pcre2.h pcre2-8 libpcre2-8",
}
_LIBRARY_BY_NAME = {name: library for library, names in COMMON_LIBRARIES.items() for name in names.split()}
# What the C library and the compiler provide, in so far as builds commonly check for it.
_TOOLCHAIN_NAMES = re.compile(
    r"(?:sys|bits|linux|asm|asm-generic|net|netinet|arpa|gnu|ext|tr1|experimental|rpc|rpcsvc|mach|machine)/.*"
    r"|c|m|dl|rt|util|pthreads?|resolv|nsl|crypt|anl|intl|iconv|socket|stdc\+\+(?:fs)?|gcc(?:_s|_eh)?|atomic|gomp"
    r"|threads|openmp\w*|gfortran|quadmath|(?:std\w+|\w*intrin|arm_\w+|u?int\w*|w?ctype|wchar|uchar|strings?|assert|errno"
    r"|fcntl|float|limits|locale|xlocale|math|memory|malloc|alloca|setjmp|signal|time|unistd|utime|utmpx?|dirent|dlfcn"
    r"|pwd|grp|getopt|glob|fnmatch|regex|termios?|poll|sched|pthread|semaphore|spawn|syslog|netdb|langinfo|libintl|iconv"
    r"|libgen|values|features|endian|byteswap|err|error|execinfo|elf|link|fenv|complex|mntent|paths|pty|search|sgtty"
    r"|shadow|sysexits|threads|ucontext|wait|wordexp|argz|argp|obstack|printf|nl_types|ifaddrs|resolv|omp|cpuid|ftw|fts"
    r"|mcheck|monetary|aio|ar|crypt|ieee754|syscall|ulimit|unwind)\.h"
)


def is_toolchain_name(name: str) -> bool:
    return _TOOLCHAIN_NAMES.fullmatch(name.lower()) is not None


def find_common_library(name: str) -> str | None:
    """Return the key of COMMON_LIBRARIES that provides the header, library or module `name`."""
    name = name.lower()
    variants = (name, f"{name}.h", f"{name.partition('/')[0]}/*")
    return next(filter(None, map(_LIBRARY_BY_NAME.get, variants)), None)


def normalize_library_name(name: str) -> str:
    """Reduce `libfoo2-dev`, `foo.h`, `-lfoo` and `Foo` to `foo`."""
    stem = re.sub(r"^(?:-l|lib)|(?:-dev(?:el)?|\.(?:h|hpp|pc|so|a))$", "", name.lower().partition("/")[0])
    return stem.rstrip("0123456789.-_") or stem
