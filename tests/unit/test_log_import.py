"""The recipe that `from-log` derives from a log and a source tree. Nothing is compiled."""

import shlex

import pytest

from harness.compilers.arguments import flatten_arguments, parse_arguments
from harness.compilers.path_mapping import PathMapping
from harness.compilers.targets import get_host_target
from harness.errors import InvalidInputError
from harness.importers import build_commands, packaging
from harness.importers.build_log import write_log_recipe
from harness.importers.capture import is_caused_by_arguments
from harness.importers.units import factor_common_arguments

CC = "aarch64-linux-gnu-gcc"
BANNER = f"{CC} (GCC) 14.3.0\n"
ERROR = "a.c:2:5: error: 'y' undeclared\n"
MAKE_ERROR = "make: *** [Makefile:2: a.o] Error 1\n"
CONFIGURE_OUTPUT = f"checking for gcc... {CC}\nconfig.status: creating Makefile\n"
AUTOTOOLS_TREE = {"configure": "", "configure.ac": "", "Makefile.am": "", "config.h.in": ""}


@pytest.fixture
def import_log(tmp_path):
    """Return a function that imports a log with a source tree of `files`, and returns the recipe builder."""

    def run_import(log, files, banner=BANNER):
        for name, text in files.items():
            (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "tree" / name).write_text(text)
        (tmp_path / "build.log").write_text(banner + log)
        return write_log_recipe(tmp_path / "build.log", tmp_path / "tree", tmp_path / "r.yaml", True).builder

    return run_import


@pytest.mark.parametrize(
    ("flags", "files", "needs_build"),
    [
        ("", {"a.c": '#include <stdio.h>\n#include "a.h"', "a.h": ""}, False),
        ("", {"a.c": '#ifdef _WIN32\n#include "win.h"\n#endif\n/*\n#include "example.h"\n*/'}, False),
        ("", {"a.c": "#ifdef HAVE_CONFIG_H\n#include <config.h>\n#endif", "config.h.in": ""}, False),
        ("-DHAVE_CONFIG_H", {"a.c": "#ifdef HAVE_CONFIG_H\n#include <config.h>\n#endif"}, True),
        (
            "",
            {"a.c": '#include "a.h"', "a.h": '#ifndef A_H\n#define A_H\n#include "version.h"\n#endif'},
            True,
        ),
        ("", {"a.c": '#include "options.h"', "options.h": "", "options.h.in": ""}, True),
        ("-Ilib", {"a.c": "#include <stdio.h>", "lib/stdio.in.h": ""}, True),
        ("-I.", {"a.c": "#include <table.h>", "Makefile": "table.h: table.txt\n\tgenerate\n"}, True),
        ("-include forced.h", {"a.c": ""}, True),
        ("@flags.rsp", {"a.c": ""}, True),
    ],
)
def test_build_system_runs_only_if_the_unit_needs_generated_files(import_log, flags, files, needs_build):
    builder = import_log(f"{CC} {flags} -c a.c -o a.o\n{ERROR}{MAKE_ERROR}", {"Makefile": "", **files})
    assert (builder.build_recipe().build is not None) == needs_build


def test_missing_header_is_the_failure_and_is_not_installed(import_log):
    log = f"{CC} -c a.c -o a.o\na.c:1:10: fatal error: zlib.h: No such file or directory\n{MAKE_ERROR}"
    recipe = import_log(log, {"Makefile": "", "a.c": "#include <zlib.h>\n#include <bzlib.h>"}).build_recipe()
    assert (recipe.build, recipe.packages) == (None, ("bzip2",))


def test_missing_library_is_the_failure_and_is_not_installed(import_log):
    log = f"{CC} -o tool a.o -lm -lncurses -lz\nld: cannot find -lz\nmake: *** [Makefile:2: tool] Error 1\n"
    recipe = import_log(log, {"Makefile": ""}).build_recipe()
    assert (recipe.build.targets, recipe.packages, recipe.expect.phase) == (
        ("tool",),
        ("ncurses", "zlib:native"),
        "link",
    )


def test_configure_results_select_the_libraries(import_log):
    checks = "checking for zlib.h... yes\nchecking for bzlib.h... no\nchecking for stdlib.h... yes\n"
    log = f"{checks}{CONFIGURE_OUTPUT}  CC       a.o\n{ERROR}{MAKE_ERROR}"
    assert import_log(log, AUTOTOOLS_TREE | {"a.c": ""}).build_recipe().packages == ("zlib",)


def test_quiet_recursive_make_selects_the_unit_in_its_directory(import_log):
    log = (
        f"{CONFIGURE_OUTPUT}make[1]: Entering directory '/build/p-1.0/src'\n  CC       tool-a.o\n{ERROR}"
        "make[1]: *** [Makefile:2: tool-a.o] Error 1\n"
    )
    recipe = import_log(log, AUTOTOOLS_TREE | {"a.c": "", "lib/a.c": "", "src/a.c": ""}).build_recipe()
    assert (recipe.build.system, [unit.source for unit in recipe.units]) == ("autotools", ["src/a.c"])


@pytest.mark.parametrize(
    ("flags", "expected_env"),
    [
        ("-Wall -g -O2", {}),
        (
            "-DEXTRA -I/opt/sdk/include -Wall -O1 -std=gnu89",
            {"CPPFLAGS": "-DEXTRA", "CFLAGS": "-O1 -std=gnu89"},
        ),
    ],
)
def test_unechoed_configure_flags_come_from_the_compile_command(import_log, flags, expected_env):
    log = f"{CONFIGURE_OUTPUT}{CC} -DHAVE_CONFIG_H -I. {flags} -c -o a.o a.c\n{ERROR}{MAKE_ERROR}"
    files = AUTOTOOLS_TREE | {"a.c": "#include <config.h>", "Makefile.am": "AM_CFLAGS = -Wall"}
    assert import_log(log, files).build_recipe().env == expected_env


def test_unechoed_make_command_comes_from_its_error_line(import_log):
    log = f"{ERROR}make: *** [unix/Makefile:7: a.o] Error 1\n"
    build = import_log(log, {"a.c": "", "unix/Makefile": "CC := cc\nprepare:\n"}).build_recipe().build
    assert (build.directory, build.options, build.targets) == (
        "",
        ("-f", "unix/Makefile"),
        ("prepare", "a.o"),
    )


def test_unechoed_cmake_options_come_from_their_effects(import_log):
    log = (
        "-- The C compiler identification is GNU 14.3.0\n-- Build files have been written to: /p/build\n"
        f"[ 50%] Building C object tools/CMakeFiles/t.dir/a.c.o\n/p/tools/{ERROR}"
        "make[2]: *** [tools/CMakeFiles/t.dir/build.make:76: tools/CMakeFiles/t.dir/a.c.o] Error 1\n"
    )
    cmake_lists = "".join(
        f'option({name} "A (b)" {default})\nif({name})\n  add_subdirectory({directory})\nendif()\n'
        for name, default, directory in [
            ("WITH_TOOLS", "OFF", "tools"),
            ("WITH_VENDORED", "ON", "absent"),
            ("WITH_TESTS", "ON", "tests"),
            ("WITH_PLUGINS", "ON", "plugins"),
        ]
    )
    files = {f"{directory}/CMakeLists.txt": "" for directory in ("tools", "tests", "plugins")}
    build = import_log(log, files | {"CMakeLists.txt": cmake_lists, "tools/a.c": ""}).build_recipe().build
    assert sorted(build.options) == ["-DWITH_TESTS=OFF", "-DWITH_TOOLS=ON", "-DWITH_VENDORED=OFF"]


def test_configure_failure_in_a_subdirectory(import_log):
    log = f"+ src/configure --host=aarch64-linux-gnu --with-x CC={CC}\nconfigure: error: X is broken\n"
    recipe = import_log(log, {"src/configure": "", "contrib/configure": ""}).build_recipe()
    assert (recipe.build.directory, recipe.build.options) == ("src", ("--with-x",))
    assert (recipe.expect.phase, recipe.expect.error) == ("configure", "X is broken")


def test_host_headers_in_a_cross_build_are_named_as_the_cause(import_log):
    error = "/usr/include/stdio.h:27:10: fatal error: bits/libc-header-start.h: No such file or directory\n"
    log = f"{CC} -I/usr/include -c a.c -o a.o\nIn file included from a.c:1:\n{error}{MAKE_ERROR}"
    builder = import_log(log, {"Makefile": "", "a.c": "#include <stdio.h>"})
    assert ["-I/usr/include" in cause for cause in builder.causes] == [True]
    assert builder.build_recipe().flags == ("-I/usr/include",)


def test_ubuntu_compiler_gets_its_distribution(import_log):
    banner = f"{CC} (Ubuntu 13.3.0-6ubuntu2~24.04) 13.3.0\n"
    builder = import_log(f"{CC} -c a.c\n{ERROR}{MAKE_ERROR}", {"a.c": ""}, banner)
    assert builder.build_recipe().distribution == "ubuntu 24.04"


@pytest.mark.parametrize(
    ("convert", "arguments", "expected"),
    [
        (
            build_commands.convert_configure_arguments,
            "--host arm-linux --prefix=/usr --with-ssl=/opt/ssl --with-ssl-lib=/opt/l --disable-nls CC=gcc "
            "'CFLAGS=-O2 -I/opt/x -I/src/inc --sysroot=/sdk' LDFLAGS=-L/opt/lib ac_cv_x=yes",
            "--with-ssl --disable-nls 'CFLAGS=-O2 -I/xrepro/work/inc' ac_cv_x=yes",
        ),
        (
            build_commands.convert_cmake_arguments,
            "-S . -B b -G Ninja -D A:BOOL=ON -DCMAKE_TOOLCHAIN_FILE=t.cmake -DZLIB_ROOT=/opt -DDATA=/src/data",
            "-DA:BOOL=ON -DDATA=/xrepro/work/data",
        ),
        (
            build_commands.convert_meson_arguments,
            "setup build --cross-file c.ini --buildtype release -D a=1 --prefix=/usr --werror",
            "--buildtype=release -Da=1 --werror",
        ),
    ],
)
def test_echoed_options_lose_what_names_the_original_machine(convert, arguments, expected):
    assert convert(shlex.split(arguments), PathMapping({"/src": "."})) == shlex.split(expected)


def test_echoed_make_arguments():
    arguments = f"-j 4 -C src -f unix/Makefile CC={CC} LD={CC} AR=aarch64-linux-gnu-ar V=1 clean tool".split()
    assert build_commands.convert_make_arguments(arguments, PathMapping({})) == (
        ["-f", "unix/Makefile", "LD=$(CC)", "V=1"],
        ["tool"],
    )


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (
            packaging.parse_debian_control,
            "Source: p\nBuild-Depends: liba-dev (>= 1) | libb-dev,\n# c,\n flex, check <!nocheck>\nHomepage: x",
            ["liba-dev", "flex"],
        ),
        (
            packaging.parse_rpm_spec,
            "BuildRequires: zlib-devel >= 1.2, bison\nBuildRequires: pkgconfig(expat) %{macro}",
            ["zlib-devel", "bison", "expat-devel"],
        ),
        (
            packaging.parse_conda_recipe,
            "requirements:\n  build:\n    - {{ compiler('c') }}\n    - flex\n  host:\n    - zlib 1.3\n  run:\n    - x",
            ["flex", "zlib"],
        ),
    ],
)
def test_packaging_build_dependencies(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("unrecognized command-line option '-fforce-mem'", True),
        ("unknown value ‘native’ for ‘-march’", True),
        ("to generate dependencies you must specify either '-M' or '-MM'", False),
        ("'-fforce-mem' requires '-B'", True),
        ("a.o.modmap: No such file or directory", False),
    ],
)
def test_driver_error_is_attributed_to_the_retained_arguments(message, expected):
    assert is_caused_by_arguments(message, ["-fforce-mem", "-march=native"]) == expected


def test_common_flags_never_overtake_a_flag_that_they_could_override():
    commands = ["-DONE -DX=1 -Ia -Ib -O2 -Wall -g", "-DTWO -DX=1 -UX -Ia -Ic -Ib -O2 -O0 -Wall -g"]
    common, remainders = factor_common_arguments([parse_arguments(command.split()) for command in commands])
    assert [" ".join(flatten_arguments(arguments)) for arguments in (common, *remainders)] == [
        "-DX=1 -Ia -O2",
        "-DONE -Ib -Wall -g",
        "-DTWO -UX -Ic -Ib -O0 -Wall -g",
    ]


def test_package_found_only_on_the_build_machine_is_named_as_the_cause(import_log):
    log = (
        "-- The C compiler identification is GNU 14.3.0\n-- Found BrotliDec: /usr/include\n"
        "[ 50%] Building C object CMakeFiles/t.dir/a.c.o\n"
        "/p/a.c:1:10: fatal error: brotli/decode.h: No such file or directory\n"
        "make[2]: *** [CMakeFiles/t.dir/build.make:76: CMakeFiles/t.dir/a.c.o] Error 1\n"
    )
    builder = import_log(log, {"CMakeLists.txt": "", "a.c": "#include <brotli/decode.h>"})
    recipe = builder.build_recipe()
    assert ["BrotliDec" in cause for cause in builder.causes] == [True]
    assert (recipe.build, recipe.packages, recipe.units[0].source) == (None, (), "a.c")


def test_meson_error_is_matched_without_its_version_specific_details(import_log):
    clause = "Dependency lookup for libdrm with method 'pkgconfig' failed"
    log = f"The Meson build system\nmeson.build:27:0: ERROR: {clause}: Pkg-config binary for machine 1 not found.\n"
    assert import_log(log, {"meson.build": ""}).build_recipe().expect.error == [clause, "not found"]


def test_failure_to_run_a_target_program(import_log):
    log = "/bin/sh: ./generate: cannot execute binary file: Exec format error\nmake: *** [Makefile:9: t.h] Error 126\n"
    recipe = import_log(log, {"Makefile": ""}).build_recipe()
    assert (recipe.build.targets, recipe.expect.error) == (("t.h",), "Exec format error")


def test_sub_make_is_not_taken_for_the_top_level_command(import_log):
    log = (
        "make -C src all\nmake[1]: Entering directory '/p/src'\n"
        f"{ERROR}make[1]: *** [Makefile:2: a.o] Error 1\nmake[1]: Leaving directory '/p/src'\n"
        "make: *** [Makefile:5: programs] Error 2\n"
    )
    build = (
        import_log(log, {"Makefile": "programs:\n", "src/Makefile": "", "src/a.c": ""}).build_recipe().build
    )
    assert (build.directory, build.targets) == ("", ("programs",))


@pytest.mark.parametrize("command", ["cd lib; make all", "make -C lib/ all"])
def test_finished_sub_make_is_not_taken_for_the_failing_command(import_log, command):
    log = (
        f"{command}\nmake[1]: Entering directory '/p/lib'\nmake[1]: Leaving directory '/p/lib'\n"
        f"{CC} -o tool a.o -lx\nld: cannot find -lx\nmake: *** [Makefile:2: tool] Error 1\n"
    )
    build = import_log(log, {"Makefile": "tool:\n", "lib/Makefile": "all:\n"}).build_recipe().build
    assert (build.directory, build.targets) == ("", ("tool",))


def test_unechoed_linker_flags_come_from_the_link_command(import_log):
    log = (
        f"{CONFIGURE_OUTPUT}{CC} -g -O2 -shared -Wl,-soname,liba.so -Wl,-z,defs -o liba.so a.o\n"
        "a.c:(.text+0x8): undefined reference to `f'\nmake: *** [Makefile:2: liba.so] Error 1\n"
    )
    assert import_log(log, AUTOTOOLS_TREE).build_recipe().env == {"LDFLAGS": "-Wl,-z,defs"}


def test_tree_of_another_project_is_rejected(import_log):
    with pytest.raises(InvalidInputError, match=r"does not contain a\.c"):
        import_log(ERROR + MAKE_ERROR, {"Makefile": "", "b.c": ""})


def test_library_include_directory_requires_the_build(import_log):
    log = f"{CC} -I/opt/sdk/include/libxml2 -c a.c -o a.o\n{ERROR}{MAKE_ERROR}"
    recipe = import_log(log, {"Makefile": "", "a.c": "#include <libxml/tree.h>"}).build_recipe()
    assert (recipe.build.system, recipe.packages) == ("make", ("libxml2",))


def test_direct_recipe_records_the_original_build(import_log):
    log = f"+ make -f unix/Makefile tool CC={CC}\n{CC} -c a.c -o a.o\n{ERROR}make: *** [unix/Makefile:2: a.o] Error 1\n"
    recipe = import_log(log, {"unix/Makefile": "", "a.c": ""}).build_recipe()
    assert recipe.build is None
    assert (recipe.original_build.options, recipe.original_build.targets) == (
        ("-f", "unix/Makefile"),
        ("tool",),
    )


def test_make_goal_is_the_first_that_depends_on_the_failing_object(import_log):
    makefile = "O = .o\nOBJECTS = b$O \\\n a$O\nhelp:\n\t@echo a: b\nprograms: tool\ntool: $(OBJECTS)\n"
    build = import_log(ERROR + MAKE_ERROR, {"Makefile": makefile, "a.c": ""}).build_recipe().build
    assert build.targets == ("programs", "a.o")


def test_link_failure_keeps_the_flags_of_the_compile_commands(import_log):
    log = (
        f"{CC} -c -std=gnu17 a.c\n{CC} -o tool a.o\n"
        "ld: a.o:(.bss+0x0): multiple definition of `x'\nmake: *** [Makefile:2: tool] Error 1\n"
    )
    recipe = import_log(log, {"Makefile": "# CFLAGS = -std=gnu17\n", "a.c": ""}).build_recipe()
    assert recipe.flags == ("-std=gnu17",)


@pytest.mark.parametrize(
    ("assignments", "expected_options"),
    [
        ("CFLAGS = -O2 -msse2", ("CFLAGS=-O2 -Iinclude",)),
        ("CFLAGS = -O2 $(EXTRA)", ()),
        ("CFLAGS += -msse2", ()),
        ("ifdef X86\nCFLAGS = -msse2\nelse\nCFLAGS = -O2\nendif", ()),
    ],
)
def test_makefile_flags_absent_from_the_log_were_overridden(import_log, assignments, expected_options):
    log = f"{CC} -O2 -Iinclude -I/opt/include -c a.c -o a.o\n{ERROR}{MAKE_ERROR}"
    recipe = import_log(log, {"Makefile": assignments, "a.c": '#include "generated.h"'}).build_recipe()
    assert recipe.build.options == expected_options


def test_header_without_its_library_comes_from_the_build_machine(import_log):
    log = (
        f"checking for gcc... {CC}\nchecking for zlib.h... yes\nchecking for compress2 in -lz... no\n"
        "configure: error: libz was not found\n*** Install the library, and run this script again.\n"
    )
    recipe = import_log(log, AUTOTOOLS_TREE).build_recipe()
    assert recipe.packages == ("zlib:native",)
    assert "PKG_CONFIG_PATH" in recipe.env
    assert "libz was not found" in recipe.expect.error


@pytest.mark.parametrize(
    "message",
    ["error adding symbols: file in wrong format", "file not recognized: file format not recognized"],
)
def test_library_of_the_build_machine_is_linked_and_named_as_the_cause(import_log, message):
    library = f"/usr/lib/{get_host_target().multiarch}/libz.so"
    log = (
        f"{CC} -o tool a.o {library}\nld: {library}: {message}\ncollect2: error: ld returned 1 exit status\n"
    )
    builder = import_log(f"{log}make: *** [Makefile:2: tool] Error 1\n", {"Makefile": ""})
    recipe = builder.build_recipe()
    assert recipe.flags == (library,)
    assert "zlib:native" in recipe.packages
    assert library in builder.causes[0]


def test_flags_come_from_the_failed_compiler_test_of_cmake(import_log):
    log = (
        "-- The C compiler identification is GNU 14.3.0\n"
        "CMake Error at CMakeTestCCompiler.cmake:70 (message):\n  The C compiler is broken.\n\n"
        f"    Change Dir: /b/CMakeTmp\n    {CC} -msse4.1 -o t.o -c /b/CMakeTmp/testCCompiler.c\n"
    )
    assert import_log(log, {"CMakeLists.txt": ""}).build_recipe().env == {"CFLAGS": "-msse4.1"}


def test_rejected_triple_is_passed_to_configure(import_log):
    log = (
        "checking host system type... configure: error: /bin/sh ./config.sub aarch64-acme-linux-gnu failed\n"
    )
    assert import_log(log, AUTOTOOLS_TREE).build_recipe().build.options == ("--host=aarch64-acme-linux-gnu",)


def test_generated_source_that_a_makefile_names_belongs_to_the_tree(import_log):
    log = f"{CC} -c a.c\n{ERROR}{MAKE_ERROR}"
    assert import_log(log, {"Makefile": "a.$(O): generate"}).build_recipe().build.system == "make"


def test_python_headers_of_the_build_machine_are_not_replaced(import_log):
    log = (
        "In file included from /usr/include/python3.11/Python.h:12,\n                 from a.c:1:\n"
        "/usr/include/python3.11/pyconfig.h:9:12: fatal error: "
        "aarch64-linux-gnu/python3.11/pyconfig.h: No such file or directory\n"
        f"error: command '/usr/bin/{CC}' failed with exit code 1\n"
    )
    recipe = import_log(log, {"setup.py": "", "Makefile": "", "a.c": ""}).build_recipe()
    assert (recipe.build.system, recipe.packages) == ("python", ())


def test_package_whose_header_is_unusable_comes_from_the_build_machine(import_log):
    log = (
        "-- The C compiler identification is GNU 14.3.0\n-- Found OpenSSL: /usr/lib/libcrypto.so\n"
        "-- Looking for openssl/des.h - not found\nCMake Error at a.cmake:8 (message):\n  No DES support\n"
    )
    recipe = import_log(log, {"CMakeLists.txt": ""}).build_recipe()
    assert recipe.packages == ("openssl:native",)
    assert "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=BOTH" in recipe.build.options


@pytest.mark.parametrize(("makefile", "expected_flags"), [("", ("-m64",)), ("CFLAGS = -m64", ())])
def test_rejected_option_is_added_unless_the_project_has_it(import_log, makefile, expected_flags):
    log = (
        f"make: Entering directory '/src/programs'\n{CC}: error: unrecognized command-line option '-m64'\n"
        "make: *** [<builtin>: ../lib/a.o] Error 1\nmake: Leaving directory '/src/programs'\n"
    )
    recipe = import_log(log, {"Makefile": "", "programs/Makefile": makefile, "lib/a.c": ""}).build_recipe()
    assert (recipe.build.directory, recipe.flags) == ("programs", expected_flags)


@pytest.mark.parametrize(
    "error",
    [
        "CMake Error at /usr/share/cmake/Modules/Find.cmake:230 (message):\n  Could NOT find CMocka (missing: X)",
        "CMake Error at CMakeLists.txt:9 (message):\n  The tests cannot be cross-compiled",
    ],
)
def test_cmake_options_reach_the_configure_error_and_skip_unchecked_packages(import_log, error):
    project = (
        'option(WITH_TESTS "" OFF)\noption(WITH_GUI "" ON)\n# comment\n'
        "if(WITH_GUI)\nfind_package(Qt5 REQUIRED)\nendif()\n"
        "if(WITH_TESTS)\nfind_package(CMocka REQUIRED)\nmessage(FATAL_ERROR text)\nendif()\n"
    )
    recipe = import_log(f"-- Found Threads: TRUE\n{error}\n", {"CMakeLists.txt": project}).build_recipe()
    assert recipe.build.options == ("-DWITH_GUI=OFF", "-DWITH_TESTS=ON")


@pytest.mark.parametrize(
    ("version", "progress", "expected_env"),
    [
        ("15.2.0", "  CC       a.o", {"CFLAGS": "-g -O2 -std=gnu17"}),
        ("14.3.0", "  CC       a.o", {}),
        ("15.2.0", f"{CC} -g -O2 -c a.c", {}),
    ],
)
def test_quiet_link_failure_assumes_the_standard_before_c23(import_log, version, progress, expected_env):
    log = (
        f"{CONFIGURE_OUTPUT}{progress}\n  CCLD     tool\nld: a.o:(.bss+0x0): multiple definition of `x'\n"
        "make: *** [Makefile:2: tool] Error 1\n"
    )
    builder = import_log(log, AUTOTOOLS_TREE | {"a.c": ""}, f"{CC} (GCC) {version}\n")
    assert builder.build_recipe().env == expected_env


@pytest.mark.parametrize(("has_port", "expected"), [(True, "zlib"), (False, "zlib:native")])
def test_headers_come_from_the_build_machine_without_a_debian_port(
    import_log, monkeypatch, has_port, expected
):
    for module in ("log_environment", "log_dependencies"):
        monkeypatch.setattr(f"harness.importers.{module}.list_debian_suites", lambda *_: ["bookworm"])
    monkeypatch.setattr("harness.toolchains.package_lookup.is_package_available", lambda *_: has_port)
    banner = f"{CC} (Debian 12.2.0-13) 12.2.0\n"
    builder = import_log(f"{CC} -c a.c -o a.o\n{ERROR}{MAKE_ERROR}", {"a.c": "#include <zlib.h>"}, banner)
    assert builder.build_recipe().packages == (expected,)


def test_command_with_a_substitution_needs_the_build_system(import_log):
    log = f"{CC} -D`uname` -c a.c\n{ERROR}{MAKE_ERROR}"
    assert import_log(log, {"a.c": "", "Makefile": "all: a.o\n"}).build_recipe().build.system == "make"


def test_configure_script_that_make_runs_belongs_to_a_make_build(import_log):
    makefile = "help:\nsolaris: generic\ngeneric:\n\tsh unix/configure\n\t$(MAKE) -f unix/Makefile a.o\n"
    log = (
        f'sh unix/configure "{CC}"\n{CC} -c a.c\n{ERROR}make[1]: *** [unix/Makefile:2: a.o] Error 1\n'
        "make: *** [unix/Makefile:5: generic] Error 2\n"
    )
    recipe = import_log(log, {"a.c": "", "unix/Makefile": makefile, "unix/configure": ""}).build_recipe()
    build = recipe.original_build
    assert (build.system, build.options, build.targets) == ("make", ("-f", "unix/Makefile"), ("generic",))


@pytest.mark.parametrize(
    ("makefile", "expected"),
    [
        ("CFLAGS = -O3\n", ("CFLAGS=-Wall -Werror",)),
        ("CPPFLAGS = -I/usr/include\n", ("CPPFLAGS=", "CC=$(CROSS_COMPILE)gcc -Wall -Werror")),
    ],
)
def test_original_build_has_the_variables_that_the_user_set(import_log, makefile, expected):
    log = f"{CC} -Wall -Werror -c a.c\n{ERROR}{MAKE_ERROR}"
    recipe = import_log(log, {"a.c": "", "Makefile": f"{makefile}all: a.o\n"}).build_recipe()
    assert recipe.original_build.options == expected


def test_link_by_the_host_cxx_compiler_is_repeated_with_it(import_log):
    log = (
        f"{CC} -c a.c\ng++ b.cc a.o -o b\n/usr/bin/ld: a.o: Relocations in generic ELF (EM: 183)\n"
        "collect2: error: ld returned 1 exit status\nmake: *** [Makefile:2: b] Error 1\n"
    )
    recipe = import_log(log, {"a.c": "", "b.cc": "", "Makefile": "b: a.o\n"}).build_recipe()
    assert (recipe.build.options, recipe.packages) == (("CXX=g++",), ("g++",))
    assert recipe.expect.diagnostics[0].message == "Relocations in generic ELF (EM: 183)"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/bin/sh: 1: makedepend: not found", ["makedepend:", "not found"]),
        ('./generate: 3: Syntax error: ")" unexpected', "Syntax error: "),
        ("generate: the table is invalid", "generate: the table is invalid"),
        ("cp: cannot create regular file 'x': Permission denied", None),
        (f"/bin/sh: 1: {CC}: not found", None),
    ],
)
def test_failed_build_rule_is_expected_unless_the_machine_caused_it(import_log, message, expected):
    builder = import_log(f"{message}\nmake: *** [Makefile:2: table.h] Error 1\n", {"Makefile": "table.h:\n"})
    assert (builder and builder.document["expect"]["error"]) == expected


def test_library_that_only_configure_found_is_a_cached_result(import_log):
    checks = "checking for zlib.h... yes\nchecking for gzopen in -lz... yes\n"
    error = "  CC a.o\na.c:1:10: fatal error: zlib.h: No such file or directory\n"
    recipe = import_log(
        checks + CONFIGURE_OUTPUT + error + MAKE_ERROR, AUTOTOOLS_TREE | {"a.c": ""}
    ).build_recipe()
    assert (recipe.build.options, recipe.packages) == (
        ("ac_cv_header_zlib_h=yes", "ac_cv_lib_z_gzopen=yes"),
        (),
    )


@pytest.mark.parametrize(("first", "expected"), [("make -C lib", ("lib", "src")), ("make", ())])
def test_make_runs_only_in_the_directories_that_the_log_built(import_log, first, expected):
    log = f"+ ./configure\n{CONFIGURE_OUTPUT}+ {first}\n+ make -C src\n  CC a.o\n{ERROR}{MAKE_ERROR}"
    files = AUTOTOOLS_TREE | dict.fromkeys(("lib/Makefile.in", "src/Makefile.in", "src/a.c"), "")
    assert import_log(log, files).build_recipe().build.subdirectories == expected


def test_target_is_that_of_the_objects_that_the_host_linker_rejects(import_log):
    log = "gcc -shared -o a.so a.o\n/usr/bin/ld: a.o: Relocations in generic ELF (EM: 183)\n"
    builder = import_log(f"{log}make: *** [Makefile:2: a.so] Error 1\n", {"Makefile": "a.so:\n"})
    assert builder.document["target"] == "aarch64"
    assert builder.build_recipe().build.options == ("CROSS_COMPILE=",)
