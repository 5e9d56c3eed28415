"""A sample for every rule that extracts a fact from a log."""
# ruff: noqa: E501

import importlib
import pkgutil

import pytest

from harness.logs import facts
from harness.logs.facts.index import FactIndex, FactRule
from harness.logs.reader import read_log

ERROR = "\na.c:1:1: error: x"
GCC_ERROR = "\na.c:1:1: error: x [-Werror=format]"
CLANG_ERROR = f"{ERROR}\n1 error generated."
NATIVE_ERROR = f"\ngcc -c a.c{ERROR}"
MAKE_ERROR = "\nmake: *** [Makefile:1: all] Error 1"
DIGEST = "ab" * 32
COMMIT = "c0ffee12" * 5


def get_value(fact):
    return fact and fact.value


def join_values(*values):
    return " ".join(str(value) for value in values if value is not None)


def describe_compiler(report):
    compiler = report.compiler
    return compiler and join_values(compiler.family, compiler.version, compiler.vendor)


def describe_sources(report):
    return "; ".join(
        join_values(each.url, each.sha256, each.git, each.rev, each.debian, each.version, each.suite)
        for each in report.sources
    )


def describe_cause(report):
    cause = report.failures[0].external_cause
    return cause and join_values(cause.kind, cause.subject)


def describe_commands(report):
    return "; ".join(
        join_values(each.tool, each.directory, each.variables or None, each.argv[1:])
        for each in report.build.commands
    )


def describe_items(get_items, *attributes):
    return lambda report: "; ".join(
        join_values(*(getattr(item, attribute) for attribute in attributes)) for item in get_items(report)
    )


def describe_mapping(get_mapping):
    return lambda report: "; ".join(f"{name}={fact.value}" for name, fact in get_mapping(report).items())


# Each group is (the function that describes a report, the text appended to each log, {log: expected}).
GROUPS = {
    "target": (lambda report: get_value(report.target), ERROR, {
        "cmake -DCMAKE_C_COMPILER_TARGET=s390x-linux-gnu .\nTarget: x86_64-pc-linux-gnu": "s390x",
        "Target: x86_64-pc-linux-gnu\n+ CC='clang --target=riscv64-linux-gnu'": "riscv64",
        "Target: x86_64-pc-linux-gnu\n+ CC='clang -target riscv64-linux-gnu'": "riscv64",
        "checking for gcc... s390x-linux-gnu-gcc\nTarget: x86_64-pc-linux-gnu": "s390x",
        "s390x-linux-gnu-gcc (Debian 12.2.0-14) 12.2.0\nTarget: x86_64-pc-linux-gnu": "s390x",
        "cd /o/staging_dir/toolchain-mipsel_24kc_gcc-13.3.0_musl/bin": "mipsel-linux-musl",
        "cd /o/staging_dir/toolchain-arm_cortex-a9+vfpv3-d16_gcc-13.3.0_musl_eabi/bin": "arm-linux-musleabi",
        'TARGET_SYS = "aarch64-poky-linux"': "aarch64",
        "export CROSS_COMPILE=s390x-linux-gnu-\nTarget: x86_64-pc-linux-gnu": "s390x",
        "tuxmake --target-arch=arm64\nTarget: x86_64-pc-linux-gnu": "aarch64",
        'TARGET = Some("riscv64gc-unknown-linux-gnu")\nTarget: x86_64-pc-linux-gnu': "riscv64",
        "cargo build --target s390x-unknown-linux-gnu\nTarget: x86_64-pc-linux-gnu": "s390x",
        "target_platform: linux-ppc64le\nTarget: x86_64-pc-linux-gnu": "ppc64le",
        " - toolchain-gccarmnoneeabi @ 1.70201.0 (7.2.1)": "arm-none-eabi",
        " - toolchain-atmelavr @ 1.70300.191015 (7.3.0)": "avr",
        " - toolchain-xtensa-esp32s3 @ 8.4.0+2021r2": "xtensa-esp32s3-elf",
        "checking host system type... s390x-ibm-linux-gnu\nTarget: x86_64-pc-linux-gnu": "s390x",
        "./configure --host=s390x-linux-gnu\nTarget: x86_64-pc-linux-gnu": "s390x",
        "Host Architecture: ppc64el\nTarget: x86_64-pc-linux-gnu": "ppc64le",
        "dpkg-buildpackage: info: host architecture armhf\nTarget: x86_64-pc-linux-gnu": "armhf",
        "Host machine cpu family: aarch64": "aarch64",
        "cmake -DCMAKE_SYSTEM_PROCESSOR=riscv64 .": "riscv64",
        "Building for target s390x\nTarget: x86_64-pc-linux-gnu": "s390x",
        "Building for target noarch": None,
        'CHOST="s390x-ibm-linux-gnu"\nTarget: x86_64-pc-linux-gnu': "s390x",
        "/usr/lib/gcc/avr/9.2.0/crt.o": "avr",
        "make ARCH=arm64 Image\nTarget: x86_64-pc-linux-gnu": "aarch64",
        "Building a for project 'p' repository 'r' arch 's390x'\nTarget: x86_64-pc-linux-gnu": "s390x",
        "Using BUILD_ARCH=aarch64:armv7l\nTarget: x86_64-pc-linux-gnu": "aarch64",
        "INFO: /var/lib/mock/fedora-41-ppc64le-17/root": "ppc64le",
        "Target: s390x-linux-gnu\nUNAME_M: x86_64": "s390x",
        "I UNAME_M:   aarch64": "aarch64",
        "C:\\msys64\\ucrt64\\bin\\cc.exe": "x86_64-w64-mingw32",
        "C:/msys64/mingw32/include/a.h": "i686-w64-mingw32",
        "C:/msys64/clangarm64/include/a.h": "aarch64-w64-mingw32",
        "creating build/temp.linux-aarch64-cpython-312": "aarch64",
        "macOS: 14.2-arm64": "arm64-apple-darwin",
        "Kernel: Linux 6.8.0 aarch64 GNU/Linux": "aarch64",
        "fetch https://example.org/alpine/v3.20/main/aarch64/APKINDEX.tar.gz\nhost: x86_64": "aarch64-linux-musl",
        "Get:3 http://example.org/debian trixie/main arm64 make arm64 4.4 [1 kB]": "aarch64",
        "-- Found ZLIB: /usr/lib/s390x-linux-gnu/libz.so": "s390x",
        "Target: x86_64-pc-linux-gnu\nPATH=/o/host/aarch64-buildroot-linux-musl/bin": "aarch64-linux-musl",
        "## defconfig on (arm64):": "aarch64",
        "/opt/spack/1.1/linux-x86_64_v4/zlib": "x86_64",
        "/opt/spack/linux-rhel9-icelake/gcc-11/zlib": "x86_64",
        "/opt/spack/linux-rhel9-neoverse_v1/gcc-11/zlib": "aarch64",
        "Machine: ppc64le": "ppc64le",
        "  CC      arch/arm/kernel/irq.o": "armhf",
        "make[1]: Entering directory '/usr/src/linux-obj/s390x/default'": "s390x",
        "./configure CC=s390x-linux-gnu-gcc --target=arm-none-eabi\nchecking for gcc... s390x-linux-gnu-gcc": "s390x",
        "Wrote zlib-1.3-1.s390x.rpm": "s390x",
        "CFLAGS=-O2 -march=x86-64": "x86_64",
        "Target: x86_64-pc-linux-gnu\n  ... clang-19 --target=s390x-linux-gnu\nmake\n  CC a.o": "s390x",
        " - toolchain-xtensa32 2.50200.97 (5.2.0)": "xtensa-esp32-elf",
        " - toolchain-xtensa @ 2.100300.220621 (10.3.0)": "xtensa-lx106-elf",
        "cd build/esp-idf/xtensa/": "xtensa-esp-elf",
        "checking for gcc... mips-openwrt-linux-gcc\ncd /o/build_dir/target-mips_24kc_musl/a": "mips-linux-musl",
        "cd /o/host/aarch64-buildroot-linux-musl/sysroot\naarch64-linux-gcc -c a.c": "aarch64-linux-musl",
        "gcc -arch arm64 -c a.c": "arm64-apple-darwin",
        "cd /o/staging_dir/toolchain-aarch64_generic_gcc-13.3.0_glibc/bin": "aarch64",
        "cd /o/staging_dir/toolchain-mips_34kc_gcc-5.3.0_musl-1.1.16/bin": "mips-linux-musl",
        "cd /o/staging_dir/toolchain-mips_34kc_gcc-4.8-linaro_uClibc-0.9.33.2/bin": "mips-openwrt-linux-uclibc",
        "cd /b/work/cortexa7t2hf-neon-poky-linux-gnueabi/a": "armhf",
        "cd /b/work/board-poky-linux-gnueabi/a": "armel",
        "cd /b/work/cortexa53-crypto-poky-linux/a": "aarch64",
        "cd /b/work/core2-64-poky-linux-musl/a": "x86_64-linux-musl",
        "BUILD_SYS = \"x86_64-linux\"\nTARGET_SYS = \"aarch64-poky-linux\"\nchecking host system type... s390x-linux-gnu\nERROR: m4-native-1-r0 do_compile: failed": "x86_64",
        "BUILD_SYS = \"x86_64-linux\"\nTARGET_SYS = \"aarch64-poky-linux\"\nERROR: m4-1-r0 do_compile: failed": "aarch64",
        "[EXTRA] host = x86_64-pc-linux-gnu\n[EXTRA] target = s390x-ibm-linux-gnu": "s390x",
        "[arm64-v8a] Compile++ : a <= a.cpp": "aarch64-linux-android",
        "cmake -DANDROID_ABI=armeabi-v7a .": "arm-linux-androideabi",
        "termux - building a for arch arm...\nhost: x86_64": "arm-linux-androideabi",
        "cd /ndk/toolchains/llvm/prebuilt/linux-x86_64/bin": None,
        "cd /sdk/sysroots/x86_64-pokysdk-linux-gnu": None,
        "FQBN: arduino:avr:nano": "avr",
        "checking host system type... Invalid configuration": None,
        "=> a-1_1: building [cmake] for x86_64-musl...": "x86_64-linux-musl",
        "=> a-1_1: building [cmake] for armv7l...": "armhf",
        " * USE: arm64 elibc_musl kernel_linux": "aarch64-linux-musl",
        " * USE: abi_x86_64 amd64 elibc_glibc": "x86_64",
        "- Host: arm64-linux\nPackage: a[core]:x64-linux@1": "x86_64",
        "error: building a:arm64-android failed with: BUILD_FAILED": "aarch64-linux-android",
        "Package: a:x64-osx@1": "x86_64-apple-darwin",
        "Package: a:x86-windows@1": "i686-pc-windows-msvc",
        "config: i386-tinyconfig": "i686",
        "config: s390-defconfig": "s390x",
        "config: loongarch-defconfig": "loongarch64",
        "config: powerpc-allyesconfig": None,
        "compiler: csky-linux-gcc (GCC) 14.1.0\nTarget: x86_64-pc-linux-gnu": "csky-linux",
        "| a 1.0-1 (riscv64)    Tue, 02 Jan 2024 10:00:00 +0000 |": "riscv64",
        "Undefined symbols for architecture arm64:\nTarget: s390x-linux-gnu": "arm64-apple-darwin",
        "Host machine cpu family: ppc64\nHost machine cpu: ppc64le": "ppc64le",
        "Build machine cpu family: s390x": "s390x",
        "Building target platforms: ppc64le": "ppc64le",
        "ERROR: Exception(a.src.rpm) Config(fedora-rawhide-i386)": "i686",
        "DKMS make.log for a-1 for kernel 6.1.0 (aarch64)": "aarch64",
        "building for: FreeBSD h 14.2-RELEASE amd64": "x86_64-unknown-freebsd",
        "gyp info using node@22.1.0 | linux | x64": "x86_64",
        " make   s390x   1:4.4.1-9.fc41   fedora": "s390x",
        "Installing make-1:4.4.1-9.fc41.ppc64le": "ppc64le",
        "Using a-1-cp313-cp313-musllinux_1_2_aarch64.whl": "aarch64-linux-musl",
        "Using a-1-cp313-cp313-manylinux2014_s390x.whl": "s390x",
        "gcc_linux-64: 13.3.0-h1\ngcc_linux-s390x: 13.3.0-h1": "s390x",
        "gcc_linux-64: 13.3.0-h1": "x86_64",
        "clang_osx-arm64: 18.1.8-h1": "arm64-apple-darwin",
        "PACKAGES: tool-a 1.0, toolchain-atmelavr 1.50400.0 (5.4.0)": "avr",
        "msp430-elf-gcc -c a.c": "msp430-elf",
        "nothing relevant": None,
    }),
    "target of the host compiler": (lambda report: get_value(report.target), NATIVE_ERROR, {
        "checking build system type... x86_64-pc-linux-gnu\nchecking host system type... s390x-linux-gnu": "x86_64",
        "Build Architecture: amd64\nHost Architecture: arm64": "x86_64",
        "make CROSS_COMPILE=arm-none-eabi-": None,
        "PATH=/o/staging_dir/toolchain-mips_24kc_gcc-12.3.0_musl/bin": None,
    }),
    "platform": (lambda report: get_value(report.unsupported_platform), ERROR, {
        "macOS: 14.2-arm64": "macOS",
        "-- The C compiler identification is AppleClang 15.0.0": "macOS",
        "cd /data/data/com.termux/files/home": "Android",
        "-- The C compiler identification is MSVC 19.38.33130.0": "Windows with MSVC",
        "cd /sdk/ndk/27.0.1/toolchains/llvm": "Android",
        "cd /wrkdirs/usr/ports/devel/a": "FreeBSD",
        "checking host system type... x86_64-unknown-freebsd14.0": "FreeBSD",
        "checking host system type... x86_64-w64-mingw32": None,
    }),
    "compiler": (describe_compiler, ERROR, {
        "cd /o/staging_dir/toolchain-mips_24kc_gcc-12.3.0_musl/bin\ngcc (Debian 10.2.1-6) 10.2.1": "gcc 12.3.0",
        "-- The C compiler identification is GNU 13.2.0": "gcc 13.2.0",
        "C compiler for the host machine: cc (gcc 14.1.1)": "gcc 14.1.1",
        "tuxmake --toolchain=gcc-13": "gcc 13",
        "See <file:///usr/share/doc/gcc-15/README.Bugs> for instructions.": "gcc 15",
        " - toolchain-atmelavr @ 1.70300.191015 (7.3.0)": "gcc 7.3.0",
        " - toolchain-xtensa-esp32 @ 8.4.0+2021r2": "gcc 8.4.0",
        "-- The C compiler identification is Clang 18.1.3": "clang 18.1.3",
        "C compiler for the host machine: cc (clang 17.0.6)": "clang 17.0.6",
        "- compiler: clang-21": "clang 21",
        "tuxmake --toolchain=clang-19": "clang 19",
        "gcc (Ubuntu 13.3.0-6ubuntu2~24.04) 13.3.0": "gcc 13.3.0 ubuntu",
        "gcc (GCC) 14.2.1 20240912 (Red Hat 14.2.1-3)": "gcc 14.2.1 red hat",
        "gcc version 12.2.0 (Debian 12.2.0-14)": "gcc 12.2.0 debian",
        "Debian clang version 19.1.7 (3)": "clang 19.1.7 debian",
        "[3/9] cumulate gcc14-14.2.1+git10750-1.1": "gcc 14.2.1",
        "(4/9) Installing gcc (13.2.1_git20240309-r0)": "gcc 13.2.1",
        "-I/nix/store/abc-gcc-wrapper-14.2.0/include": "gcc 14.2.0",
        "-I/nix/store/abc-clang-wrapper-19.1.7/include": "clang 19.1.7",
        "zlib@1.3%gcc@12.2.0": "gcc 12.2.0",
        "Portage 3.0.67 (python 3.12, default/linux/amd64/23.0, gcc-14, glibc-2.40)": "gcc 14",
        "OS gcc: 11.4.0": "gcc 11.4.0",
        "[3/9] cumulate clang19-19.1.7-2.1": "clang 19.1.7",
        "Clang: 15.0 build 1500": "clang 15.0",
        "-- The C compiler identification is IntelLLVM 2024.1.0": "intelllvm 2024.1.0",
        "gcc (GCC) 13.2.0\nicx -c a.c": None,
        "gcc (GCC) 13.2.0\nxlc -c a.c -o a.o": None,
        "gcc (GCC) 13.2.0\narm-poky-linux-gnueabi-gcc -c a.c": "gcc",
        "- Compiler: GNU 13.1.0": "gcc 13.1.0",
        "- Compiler: Clang 17.0.6": "clang 17.0.6",
        "- Compiler: MSVC 19.40.1": "msvc 19.40.1",
        "Native C compiler: cc (gcc 7.4.0)": "gcc 7.4.0",
        "compiler: gcc-12 (Debian 12.2.0-14) 12.2.0": "gcc 12.2.0 debian",
        "You are using: gcc (GCC) 14.1.0\nThe kernel was built by: gcc (GCC) 13.2.0": "gcc 14.1.0",
        "Linux version 6.1.0 (a@b) (gcc (GCC) 12.2.0, GNU ld 2.40)": None,
        "GNU C17 (Debian 12.2.0-14) version 12.2.0": "gcc 12.2.0 debian",
        "Unpacking gcc-14 (14.2.0-19) ...": "gcc 14.2.0",
        "Get:1 http://example.org/ubuntu noble/main amd64 gcc-14-base amd64 14.2.0-4 [1 kB]": None,
        "gcc is already the newest version (4:13.2.0-7).": "gcc 13",
        "(1/2) Upgrading gcc (14.2.0-r4 -> 15.1.0-r0)": "gcc 15.1.0",
        "(1/2) Installing clang19 (19.1.4-r0)": "clang 19.1.4",
        "gxx_linux-64: 13.3.0-h1": "gcc 13.3.0",
        "clang_osx-arm64: 18.1.8-h1": "clang 18.1.8 apple",
        "checking for gcc version... 11.4.0": "gcc 11.4.0",
        " [1] x86_64-pc-linux-gnu-13 *\n [2] x86_64-pc-linux-gnu-14\nsys-devel/gcc: 13.3.1::gentoo": "gcc 13.3.1",
        " [1] x86_64-pc-linux-gnu-13 *\nsys-devel/gcc: 13.3.1::gentoo, 14.2.1::gentoo": "gcc 13",
        "checking for gcc... /usr/bin/gcc-12": "gcc 12",
        "-L/usr/lib/gcc/x86_64-linux-gnu/12/\nCC=clang": None,
        "cd /o/build/host-gcc-final-12.3.0\naarch64-buildroot-linux-gnu-gcc -c a.c": "gcc 12.3.0",
        "NOTE: recipe gcc-cross-aarch64-13.2.0-r0: task do_fetch\naarch64-poky-linux-gcc -c a.c": "gcc 13.2.0",
        "Target: aarch64-poky-linux\ngcc version 13.2.0 (GCC)\naarch64-poky-linux-gcc -c a.c": "gcc 13.2.0",
        "Target: x86_64-linux-gnu\ngcc version 11.4.0 (GCC)\naarch64-poky-linux-gcc -c a.c": "gcc",
        "Android (1, based on r2) clang version 17.0.2\naarch64-linux-android24-clang -c a.c": "clang 17.0.2",
        "cd /a/tools/avr-gcc/7.3.0-arduino7": "gcc 7.3.0",
        "Setting up gcc-arm-none-eabi (15:12.2.rel1-1) ...\narm-none-eabi-gcc -c a.c": "gcc 12.2",
        " - toolchain-xtensa-esp-elf @ 13.2.0+1\n - toolchain-esp32ulp @ 1.23500.0 (2.35.0)": "gcc 13.2.0",
        "gcc (GCC) 13.2.0\n/opt/sdk/bin/aarch64-linux-gnu-gcc -c a.c": "gcc",
        "/opt/rh/gcc-toolset-13/root/usr/bin/gcc -c a.c": "gcc 13",
        "/opt/arm-gnu-toolchain-13.2.Rel1-x86_64-arm-none-eabi/bin/arm-none-eabi-gcc -c a.c": "gcc 13.2",
        "/e/tools/riscv32-esp-elf/esp-13.2.0_20230928/riscv32-esp-elf/bin/riscv32-esp-elf-gcc -c a.c": "gcc 13.2.0",
        "/a/tools/xtensa-lx106-elf-gcc/2.5.0-4/bin/xtensa-lx106-elf-g++ -c a.c": "gcc",
        "/usr/lib/llvm/18/bin/clang -c a.c": "clang 18",
        "cc -c a.c": None,
    }),
    "compiler with GCC's diagnostics": (describe_compiler, GCC_ERROR, {
        "cc -c a.c": "gcc",
        "-L/usr/lib/gcc/x86_64-linux-gnu/12/": "gcc 12",
        "--   C++ compiler version : 9.4.0": "gcc 9.4.0",
        "compiler.version=11": "gcc 11",
        "/usr/include/c++/12/vector:1:1: warning: y": "gcc 12",
        "gcc.compile.c++ bin.v2/libs/a/build/gcc-11/release/b.o": "gcc 11",
        "-L/o/lib/gcc/arm-none-eabi/12.2.1/\ngcc -c a.c": "gcc",
        "+ CC=gcc-14": "gcc 14",
    }),
    "compiler with clang's diagnostics": (describe_compiler, CLANG_ERROR, {
        "g++ -c a.c": "clang",
        "In file included from /usr/lib/llvm-15/include/llvm/a.h:1:": "clang",
        "+ CC=clang-18": "clang 18",
    }),
    "rustc": (describe_compiler, "", {
        "rustc 1.80.1 (3f5fd8dd4 2024-08-06)": "rustc 1.80.1",
        "--> /build/rustc-1.84-a/rustc-1.84-1.84.1+dfsg0/library/core": "rustc 1.84.1",
        "/r/toolchains/1.79.0-x86_64-unknown-linux-gnu/bin": "rustc 1.79.0",
    }),
    "distribution": (lambda report: get_value(report.distribution), ERROR, {
        "gcc (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0": "ubuntu 22.04",
        "gcc (Debian 12.2.0-14+deb12u1) 12.2.0": "debian 12",
        "gcc (Debian 14.2.0-19) 14.2.0\nImage: ubuntu-24.04": "debian",
        "gcc (conda-forge gcc 14.3.0-4) 14.3.0\nImage: ubuntu-24.04": None,
        "Image: ubuntu-24.04\n/opt/sdk/bin/gcc -c a.c": None,
        "Distribution: noble-proposed": "ubuntu 24.04",
        "INFO: /var/lib/mock/fedora-41-x86_64/root": "fedora 41",
        "Building a for project 'openSUSE:Leap:15.6' repository 'r'": "opensuse 15.6",
        "Building a for project 'openSUSE:Factory' repository 'r'": "opensuse tumbleweed",
        "gcc-15.0.1-0.3.fc42.x86_64": "fedora 42",
        "gcc-11.5.0-2.el9.x86_64": "redhat 9",
        "fetch https://example.org/alpine/v3.20/main/x86_64/APKINDEX.tar.gz": "alpine 3.20",
        "Get:1 http://example.org/ubuntu jammy InRelease": "ubuntu 22.04",
        "cd /var/tmp/portage/dev-libs/a-1.0/work": "gentoo",
        "Step 1/4 : FROM alpine:3.19": "alpine 3.19",
        "Step 1/4 : FROM python:3.12-slim-bookworm": "debian 12",
        "OS: Ubuntu 22.04.4 LTS": "ubuntu 22.04",
        "Image: ubuntu-24.04": "ubuntu 24.04",
    }),
    "glibc and CUDA": (lambda report: join_values(get_value(report.glibc), get_value(report.cuda)), ERROR, {
        "[1/9] cumulate glibc-2.41-2.1": "2.41",
        "ldd (GNU libc) 2.39": "2.39",
        "OS glibc: 2.35": "2.35",
        "-- The CUDA compiler identification is NVIDIA 12.4.131": "12.4.131",
        "Cuda compilation tools, release 12.6, V12.6.77": "12.6.77",
        '-- Found CUDAToolkit: /c/include (found version "13.0.88")': "13.0.88",
        "-I/usr/local/cuda-12.1/include": "12.1",
    }),
    "toolchain packages": (describe_items(lambda report: report.packages, "name", "version", "build"), ERROR, {
        "    sysroot_linux-aarch64: 2.28-h585391f_8 conda-forge": "sysroot_linux-aarch64 2.28 h585391f_8",
        "Setting up gcc-14 (14.2.0-19) ...": "gcc-14 14.2.0-19",
        "Toolchain package versions: libc6-dev_2.41-12 dpkg-dev_1.22": "libc6-dev 2.41-12",
    }),
    "sources": (describe_sources, ERROR, {
        f"url: https://example.org/a.tgz\nsha256: {DIGEST}": f"https://example.org/a.tgz {DIGEST}",
        "Fetching source from url: https://example.org/a": "https://example.org/a",
        "==> Downloading https://example.org/a.tar.xz": "https://example.org/a.tar.xz",
        "trying URL 'https://example.org/a.tar.gz'": "https://example.org/a.tar.gz",
        "+ curl -L https://example.org/a.zip -o a.zip": "https://example.org/a.zip",
        "--2025-01-02 03:04:05--  https://example.org/a.tar.bz2": "https://example.org/a.tar.bz2",
        "git_url: https://example.org/a\ngit_rev: v1": "https://example.org/a v1",
        "Fetching source from git repo: https://example.org/a\ngit checkout -q c0ffee1": "https://example.org/a c0ffee1",
        f"git remote add origin https://example.org/a\ngit fetch origin +{COMMIT}:refs/remotes/origin/x": f"https://example.org/a {COMMIT}",
        "git clone https://example.org/a\nChecking out c0ffee1 as detached HEAD": "https://example.org/a c0ffee1",
        "git clone https://example.org/a\nHEAD is now at c0ffee1 Fix": "https://example.org/a c0ffee1",
        "git clone --branch v2 https://example.org/a": "https://example.org/a v2",
        "Package: hello\nSource Version: 2.10-3\nDistribution: trixie": "hello 2.10-3 trixie",
        "dpkg-buildpackage: info: source package hello\ndpkg-buildpackage: info: source version 2.10-3\n"
        "dpkg-buildpackage: info: source distribution sid": "hello 2.10-3 sid",
    }),
    "patches": (describe_items(lambda report: report.patches, "value"), ERROR, {
        " * Applying fix.patch ...": "fix.patch",
        "dpkg-source: info: applying fix-build": "fix-build",
        "Patch #1 (fix.patch):": "fix.patch",
        "+ /usr/lib/rpm/rpmuncompress /s/fix.diff": "/s/fix.diff",
    }),
    "project": (describe_items(lambda report: [report.project] if report.project else [], "name", "version"), ERROR, {
        "Installing /b/perl-Foo-1.2-3.fc41.src.rpm": "perl-Foo 1.2",
        "+ cd /r/BUILD/foo-bar-1.2-build": "foo-bar 1.2",
        "NOTE: recipe zlib-1.3.1-r0: task do_compile: Started": "zlib 1.3.1",
        ">>> zlib 1.3.1 Building": "zlib 1.3.1",
        "cd /o/build_dir/target-mips_24kc_musl/zlib-1.3.1/": "zlib 1.3.1",
        "cd /var/tmp/portage/sys-libs/zlib-1.3.1-r1/work": "zlib 1.3.1",
        "==> Making package: zlib 1.3.1-2 (Mon)": "zlib 1.3.1",
        "error: builder for '/nix/store/abc123-zlib-1.3.1.drv' failed": "zlib 1.3.1",
        f"cd /t/spack-stage-zlib-ng-2.1.6-{'a' * 32}/src": "zlib-ng 2.1.6",
        "It was created by GNU Hello configure 2.12, which was": "GNU Hello 2.12",
    }),
    "source root": (lambda report: get_value(report.source_root), ERROR, {
        "export SRC_DIR=/c/work": "/c/work",
        "source tree in: /c/work": "/c/work",
        "Source dir: /s": "/s",
        ">>> Compiling source in /p/work/a-1 ...": "/p/work/a-1",
        "cd /<<PKGBUILDDIR>>/src": "/<<PKGBUILDDIR>>",
        "Working directory is '/w/a'": "/w/a",
        "source root is a-1": "a-1",
        "Executing(%build): /bin/sh -e /t\n+ cd /r/BUILD\n+ cd a-1": "/r/BUILD/a-1",
    }),
    "other jobs": (
        lambda report: join_values(get_value(report.gpu_backend), report.crater and (report.crater.crate.version, report.crater.memory_bytes, report.crater.network)),
        "",
        {
            'AdapterInfo { name: "M1", backend: Metal }': "Metal",
            'checking a-1.0.0 against master#abc for pr-1\n"docker" "create" "-m" "1024" "--network" "none"': "('1.0.0', 1024, 'none')",
        },
    ),
    "build commands": (describe_commands, ERROR, {
        "+ cd sub\n+ CC='clang -m32'\n+ ./configure --disable-x": "configure sub {'CC': 'clang -m32'} ['--disable-x']",
        "+ CC=gcc\nunrelated\n+ make": "make []",
        "cd build && CFLAGS=-O1 cmake .. \\\n  -DA=1\n+ ninja": "cmake build {'CFLAGS': '-O1'} ['..', '-DA=1']; ninja []",
        "+ pushd a\n+ popd\n$ meson setup b": "meson ['setup', 'b']",
        "+ python3 -m pip wheel .\n+ cargo build\n+ autoreconf -fi": "python ['-m', 'pip', 'wheel', '.']; cargo ['build']; bootstrap ['-fi']",
        "  $ ./configure CFLAGS=-O2 -g --host=h": "configure ['CFLAGS=-O2 -g', '--host=h']",
        "make  all-am\nmake sure that\ncmake -E touch a\n+++ ./configure\t2020-01-01": "",
    }),
    "variables": (describe_mapping(lambda report: report.build.variables | report.build.options), ERROR, {
        "+ CFLAGS='-O2 -g'\n+ export CFLAGS\n+ export HOME=/h": "CFLAGS=-O2 -g",
        "checking for gcc... xgcc\nchecking for g++... xg++": "CC=xgcc; CXX=xg++",
        "-- Check for working C compiler: /cc - skipped\n-- Check for working CXX compiler: /c++ - skipped": "CC=/cc; CXX=/c++",
        "C compiler for the host machine: cc (gcc)\nC++ compiler for the host machine: c++ (gcc)": "CC=cc; CXX=c++",
        "ac_cv_env_CFLAGS_value='-O1 -g'": "CFLAGS=-O1 -g",
        "  User defined options\n    Cross files: /c.ini\n    docs : false\n": "docs=false",
        "Build Options: -Ddocs=false '--cross-file c.ini'": "docs=false",
    }),
    "tool versions": (describe_mapping(lambda report: report.build.tool_versions), ERROR, {
        "Version: 2.10\nThe Meson build system\nVersion: 1.0.1": "meson=1.0.1",
        "CMake Warning at /usr/share/cmake-3.25/Modules/A.cmake:1": "cmake=3.25",
    }),
    "build systems": (
        lambda report: join_values(*map(get_value, report.build.systems), "/", get_value(report.build.generator)),
        ERROR,
        {
            "checking for gawk... no": "autotools /",
            "make  all-recursive": "autotools /",
            "-- Configuring done\nninja: Entering directory `b'": "cmake / ninja",
            "The Meson build system": "meson /",
            "running build_ext": "python /",
            "   Compiling libc v0.2.1": "cargo /",
            "cc -Ibazel-out/k8/bin": "bazel /",
            "make -f scripts/Makefile.build": "kbuild /",
            "scons: Building targets": "scons /",
            "make[1]: Entering directory '/a'": "make / make",
            "-- Configuring done\nThe Meson build system": "meson cmake /",
        },
    ),
    "directories": (
        lambda report: join_values(get_value(report.build.source_directory), get_value(report.build.build_directory)),
        ERROR,
        {
            "-- Build files have been written to: /b": "/b",
            "Source dir: /s\nBuild dir: /s/b": "/s /s/b",
            'See also "/b/CMakeFiles/CMakeOutput.log".': "/b",
            "ninja: Entering directory `b'": "b",
            "/usr/bin/cmake -S/s -B/b --check-build-system CMakeFiles/Makefile.cmake 0": "/s",
        },
    ),
    "progress lines": (describe_items(lambda report: report.build.progress_lines, "phase", "path"), ERROR, {
        "  CC       a.o\n  CCLD     app": "compile a.o; link app",
        "[ 5%] Building C object a.c.o\n[2/2] Linking target app": "compile a.c.o; link app",
        "Compiling b/a.cpp.o": "compile b/a.cpp.o",
    }),
    "sample commands": (lambda report: report.build.sample_commands, ERROR, {
        "cc -c b.c\ncc -c conftest.c\nc++ -c c.cc\ncc -o app b.o": [["cc", "-c", "b.c"], ["c++", "-c", "c.cc"], ["cc", "-o", "app", "b.o"]],
        "cc -mx -o t.o -c /b/CMakeTmp/testCCompiler.c": [["cc", "-mx", "-o", "t.o", "-c", "/b/CMakeTmp/testCCompiler.c"]],
    }),
    "installed packages": (
        describe_items(lambda report: report.build.installed_packages, "manager", "name", "version", "is_requested"),
        ERROR,
        {
            "apt-get -y install zlib1g-dev:arm64 -t sid && make": "apt zlib1g-dev True",
            "Merged Build-Depends: libfoo-dev (>= 1), bison [!i386]": "apt libfoo-dev True; apt bison True",
            "dnf -y install zlib-devel": "rpm zlib-devel True",
            "apk add --no-cache zlib-dev\n(1/2) Installing zlib-dev (1.3-r1)": "apk zlib-dev 1.3-r1 True",
            "pacman -Syu zlib": "pacman zlib True",
            "conda install -c conda-forge zlib=1.3": "conda zlib 1.3 True",
            "pip install -r r.txt numpy==2.1": "pip numpy 2.1 True",
            "brew install zlib": "brew zlib True",
            "Setting up m4:arm64 (1.4-3) ...": "apt m4 1.4-3 False",
            "[1/9] cumulate zlib-devel-1.3-2.1": "rpm zlib-devel 1.3-2.1 False",
            "  Installing       : zlib-devel-1.3-2.fc41.x86_64   1/9": "rpm zlib-devel 1.3-2.fc41 False",
        },
    ),
    "configure results": (describe_items(lambda report: report.build.configure_results, "kind", "name", "succeeded"), ERROR, {
        "checking for zlib.h... no": "header zlib.h False",
        "-- Looking for sys/a.h - found": "header sys/a.h True",
        'Has header "a.h" : NO': "header a.h False",
        "checking for tgoto in -ltinfo... yes": "library tinfo True",
        "checking for library containing cos... -lm": "library m True",
        "-- Looking for dlopen in dl - not found": "library dl False",
        "Library rt found: YES": "library rt True",
        "checking for bison... bison -y\nchecking for memcpy... yes": "program bison True",
        "Program flex found: NO": "program flex False",
        "checking for glib-2.0 >= 2.56... yes": "pkg-config glib-2.0 True",
        "Run-time dependency zlib found: YES 1.3": "pkg-config zlib True",
        "--   Found libffi, version 3.4": "pkg-config libffi True",
        "No package 'gtk4' found": "pkg-config gtk4 False",
        "-- Could NOT find PNG (missing: PNG_LIBRARY)\n-- Found ZLIB: /libz.so": "package PNG False; package ZLIB True",
    }),
    "make errors": (describe_items(lambda report: report.failures[0].make_errors, "level", "makefile", "target", "directory"), "", {
        f"{ERROR}\nmake[1]: *** [unix/Makefile:3: a.o] Error 1\nmake[1]: Leaving directory '/s/lib'{MAKE_ERROR}":
            "1 unix/Makefile a.o /s/lib; 0 Makefile all",
    }),
    "external causes": (describe_cause, MAKE_ERROR, {
        "cp: error writing 'a': No space left on device": "disk-full",
        "No match for argument: pkgconfig(foo) >= 2": "missing-dependency pkgconfig(foo)",
        "nothing provides foo needed by bar": "missing-dependency foo",
        "\tfoo-devel is needed by bar-1": "missing-dependency foo-devel",
        "E: Unable to locate package foo": "missing-dependency foo",
        "dpkg-checkbuilddeps: error: Unmet build dependencies: foo": "missing-dependency foo",
        " bar : Depends: foo but it is not installable": "missing-dependency foo",
        "  foo (no such package):": "missing-dependency foo",
        "error: target not found: foo": "missing-dependency foo",
        "ERROR: No matching distribution found for foo>=2": "missing-dependency foo",
        "ModuleNotFoundError: No module named 'foo.bar'": "missing-dependency foo.bar",
        "Can't locate Foo.pm in @INC": "missing-dependency Foo.pm",
        "Can't load 'Foo.so' for module Foo": "missing-dependency Foo.so",
        "error: failed to get `foo` as a dependency of package `bar`": "missing-dependency foo",
        "No package 'foo' found": "missing-dependency foo",
        "No package 'foo' found\nconfig.status: creating Makefile": None,
        "CMake Error at a.cmake:1 (message):\n  Could NOT find Foo (missing: A)": "missing-dependency Foo",
        'CMake Error at a.txt:1 (find_package):\n  Could not find a package configuration file provided by "Qt6" with':
            "missing-dependency Qt6",
        'meson.build:1:0: ERROR: Dependency "foo" not found, tried pkgconfig': "missing-dependency foo",
        "meson.build:1:0: ERROR: Dependency lookup for foo with method 'pkgconfig' failed": "missing-dependency foo",
        "./gen: error while loading shared libraries: libfoo.so.1: cannot open": "missing-dependency libfoo.so.1",
        "ERROR: Nothing PROVIDES 'foo' (but a.bb DEPENDS on it)": "missing-dependency foo",
        "exec: \"/t/bin/avr-g++\": file does not exist": "missing-program avr-g++",
        "error: linker `s390x-linux-gnu-gcc` not found": "missing-program s390x-linux-gnu-gcc",
        "Hunk #2 FAILED at 10.": "patch",
        "Patch fix.patch does not apply (enforce with -f)": "patch fix.patch",
        "FAILED tests/test_a.py::test_b - assert 1 == 2": "failed-test tests/test_a.py::test_b",
        "FAIL: check-sort": "failed-test check-sort",
        "2/3 Test #2: sort .......***Failed 0.01 sec": "failed-test sort",
        "2/3 lib / sort    FAIL   0.01s   exit status 1": "failed-test lib / sort",
        "test a::sort ... FAILED": "failed-test a::sort",
        "[  FAILED  ] Suite.Sort (0 ms)": "failed-test Suite.Sort",
        "#   Failed test 'sort'": "failed-test",
        "error: File not found: /usr/bin/a": "packaging /usr/bin/a",
        "dh_missing: error: missing files, aborting": "packaging",
        "Package kmod-a is missing dependencies for the following libraries:": "packaging kmod-a",
        "ERROR: a-1-r0 do_package_qa: QA Issue: file is stripped": "packaging",
        "sh: fork: Cannot allocate memory": "out-of-memory",
        "ERROR: Job failed: execution took longer than 1h0m0s": "timeout",
        "fatal: Could not resolve host: example.org": "network",
        "curl: (22) The requested URL returned error: 404": "network",
        "/bin/sh: 1: bison: not found": "missing-program bison",
        "make: flex: No such file or directory": "missing-program flex",
        "gyp ERR! stack Error: Could not find any Python installation to use": "missing-program Python",
        "meson.build:1:0: ERROR: Program 'gperf' not found": "missing-program gperf",
    }),
}  # fmt: skip
SAMPLES = [
    pytest.param(describe, log + suffix, expected, id=f"{name}-{index}")
    for name, (describe, suffix, samples) in GROUPS.items()
    for index, (log, expected) in enumerate(samples.items())
]


def collect_rules(value):
    if isinstance(value, FactRule):
        yield value
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from collect_rules(item)


@pytest.mark.parametrize(("describe", "log", "expected"), SAMPLES)
def test_sample(tmp_path_factory, describe, log, expected):
    path = tmp_path_factory.getbasetemp() / "sample.log"
    path.write_text(log, encoding="utf-8")
    assert describe(read_log(path)) == expected


def test_every_rule_decides_a_sample(tmp_path, monkeypatch):
    """Disabling any rule must change the result of a sample. test_log_configure_checks.py covers that module."""
    names = [
        module.name for module in pkgutil.iter_modules(facts.__path__) if module.name != "configure_checks"
    ]
    modules = [importlib.import_module(f"{facts.__name__}.{name}") for name in names]
    untested_rules = {rule for module in modules for rule in collect_rules(vars(module))}
    find_all = FactIndex.find_all
    matched_rules, disabled_rules = [], set()

    def find_enabled(index, rule):
        matches = [] if rule in disabled_rules else find_all(index, rule)
        matched_rules.extend([rule] if matches else [])
        return matches

    monkeypatch.setattr(FactIndex, "find_all", find_enabled)
    path = tmp_path / "sample.log"
    for describe, log, _ in (sample.values for sample in SAMPLES):
        path.write_text(log, encoding="utf-8")
        matched_rules.clear()
        disabled_rules.clear()
        result = describe(read_log(path))
        for rule in untested_rules.intersection(matched_rules):
            disabled_rules = {rule}
            if describe(read_log(path)) != result:
                untested_rules.remove(rule)
    assert sorted(rule.pattern.source for rule in untested_rules) == []
