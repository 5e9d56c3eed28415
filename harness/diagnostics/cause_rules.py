"""Documented root causes of build failures, as a table in which the first matching rule wins."""

from typing import NamedTuple

from harness.diagnostics.model import DiagnosticKind


class Release(NamedTuple):
    family: str
    major_version: int
    # The fragment of the release's porting notes, or a whole URL.
    notes: str = ""


class Symptom(NamedTuple):
    """Regular expressions that must all match. Quote characters are normalized to `'`."""

    # Searched in "MESSAGE [OPTION]", where a warning's option is spelled -Wname.
    message: str
    # Searched in the message, its notes and their source excerpts.
    context: str = ""
    # Searched in the paths of the diagnostic and of its include chain.
    path: str = ""


class CauseRule(NamedTuple):
    id: str
    title: str
    hint: str
    symptoms: tuple[Symptom, ...]
    # If not empty, the rule applies only to these compilers, from these releases on.
    releases: tuple[Release, ...] = ()
    # "c" or "c++" excludes diagnostics in a source file of the other language.
    language: str | None = None
    kinds: tuple[DiagnosticKind, ...] = ("compile",)


_LIBCXX_19_NOTES = "https://releases.llvm.org/19.1.0/projects/libcxx/docs/ReleaseNotes.html"
_HEADER_CHANGES = "header-dep-changes"
_GCC_14_ERRORS = Release("gcc", 14, "warnings-as-errors")
_CXX17_DEFAULT = (Release("gcc", 11, "gxx17"), Release("clang", 16))


def _match_undeclared(names: str) -> tuple[Symptom, ...]:
    """Return the ways in which C++ compilers report that one of `names` is not declared."""
    name = rf"(?:std::)?(?:{names})"
    return (
        Symptom(
            rf"^'{name}' (?:was not|has not been|does not name|is not a member of 'std'|in namespace 'std')"
        ),
        Symptom(rf"(?:unknown type name|undeclared identifier) '{name}'|named '{name}' in namespace 'std'"),
        Symptom(rf"^no matching function for call to '(?:{names})\(.*iterator", r"streambuf_iterator"),
        Symptom(rf"'std::(?:{names})<.*incomplete type|incomplete type '(?:\w+ )?std::(?:{names})<"),
    )


def _create_header_rule(header: str, names: str, *major_versions: int) -> CauseRule:
    type_name = rf"(?:std::)?(?:{names})\b"
    return CauseRule(
        f"missing-include-{header}",
        f"<{header}> is no longer included by other standard headers",
        f"Add `#include <{header}>` to the file that uses the name.",
        (
            *_match_undeclared(names),
            Symptom(r"declared|name a|member of", rf"defined in header '<{header}>'"),
            # An unknown parameter type or enumeration base is first reported as a syntax error.
            Symptom(
                r"declared void|in nested-name-specifier|^use of enum", rf"\|.*[(:] ?(?:const )?{type_name}"
            ),
        ),
        tuple(
            Release("gcc", version, _HEADER_CHANGES if version < 16 else "missing-header-includes")
            for version in major_versions
        ),
        "c++",
    )


_C_RULES = (
    CauseRule(
        "c23-empty-parameter-list",
        "In C23, `()` declares a function with no parameters",
        "Declare the parameters, or remove declarations that duplicate a header's. Meanwhile use -std=gnu17.",
        (
            Symptom(r"^conflicting types for", r"(?s)^(?=.*\(void\)')(?:(?=.*\(\s*\))|(?!.* \| ))"),
            Symptom(r"^too many arguments to function.*expected 0,", r"(?s)^(?!.*\(\s*void\s*\))"),
            Symptom(r"^too many arguments to function", r"declared here\n.*\(\s*\)"),
            Symptom(r"^number of arguments doesn't match prototype"),
            Symptom(r"\[-Wincompatible-pointer-types\]", r"\(\*+(?: const)?\)\(void\)'"),
        ),
        (Release("gcc", 15, "c23-fn-decls-without-parameters"),),
        "c",
    ),
    CauseRule(
        "c23-keywords",
        "In C23, `bool`, `true`, `false`, `nullptr` and others are keywords",
        "Remove the project's own definition and include <stdbool.h>, or rename it. Meanwhile use -std=gnu17.",
        (
            Symptom(
                r"cannot be defined via 'typedef'|^cannot use keyword '\w+' as enumeration constant"
                r"|^'bool' cannot be used here"
            ),
            Symptom(
                r"^expected .* before '(?:bool|true|false|nullptr|constexpr|thread_local|static_assert"
                r"|alignas|alignof|typeof_unqual)'"
            ),
            Symptom(r"^storage class specified for", r"\bconstexpr ?[,)]"),
            Symptom(r"^two or more data types|^both '\w+' and '_?[Bb]ool'", r"\bbool\b"),
        ),
        (Release("gcc", 15, "c23-new-keywords"),),
        "c",
    ),
    CauseRule(
        "c23-attributes",
        "In C23, attribute macros expand to `[[...]]`, which is invalid in their position",
        "Move the attribute to the start of the declaration, or update gnulib. Meanwhile use -std=gnu17.",
        (Symptom(r"^expected identifier or '\(' before", r"(?i)nodiscard|maybe_unused|\[\["),),
        (Release("gcc", 15, "c23"),),
        "c",
    ),
    CauseRule(
        "c23-unreachable",
        "In C23, <stddef.h> defines the macro `unreachable`",
        "Rename the project's own `unreachable`, or define it only if it is undefined.",
        (Symptom(r"""^(?:macro )?'unreachable' (?:redefined|passed \d)"""),),
        (Release("gcc", 15, "c23"),),
        "c",
    ),
    CauseRule(
        "implicit-function-declaration",
        "Calling an undeclared function is an error",
        "Include the header that declares the function, or define the feature macro that exposes it.",
        (
            Symptom(r"^implicit declaration of function|^call to undeclared (?:library )?function"),
            Symptom(r"\[-Wimplicit-function-declaration\]"),
        ),
        (Release("gcc", 14, "implicit-function-declaration"), Release("clang", 16)),
    ),
    CauseRule(
        "implicit-int",
        "Omitting a type (implicit `int`) is an error",
        "Write the return, parameter or variable type. For code that predates C99, use -std=gnu89.",
        (Symptom(r"\[-W(?:implicit-int|declaration-missing-parameter-type)\]"),),
        (_GCC_14_ERRORS, Release("clang", 16)),
    ),
    CauseRule(
        "int-conversion",
        "Implicit conversion between a pointer and an integer is an error",
        "Correct the type, or cast through uintptr_t. Meanwhile use -Wno-error=int-conversion.",
        (Symptom(r"\[-Wint-conversion\]"),),
        (_GCC_14_ERRORS, Release("clang", 15)),
    ),
    CauseRule(
        "incompatible-pointer-types",
        "Implicit conversion between incompatible pointer types is an error",
        "Correct the declaration or add a cast. Meanwhile use -Wno-error= with the diagnostic's option.",
        (Symptom(r"\[-Wincompatible-(?:function-)?pointer-types\]"),),
        (Release("gcc", 14, "incompatible-pointer-types"), Release("clang", 16)),
    ),
    CauseRule(
        "return-mismatch",
        "A `return` that contradicts the function's type is an error",
        "Return a value from a non-void function and none from a void one.",
        (Symptom(r"\[-Wreturn-mismatch\]"),),
        (_GCC_14_ERRORS,),
    ),
    CauseRule(
        "no-common",
        "Global variables defined in a header are duplicate symbols (-fno-common)",
        "Declare the variable `extern` in the header and define it in one file. Meanwhile use -fcommon.",
        # A tentative definition is in .bss, and a function is not.
        (Symptom(r"^multiple definition of '[A-Za-z_]\w*'(?!.*\(\.text)|^duplicate symbol: [A-Za-z_]\w* "),),
        (
            Release("gcc", 10, "common"),
            Release("clang", 11, "https://releases.llvm.org/11.0.0/tools/clang/docs/ReleaseNotes.html"),
        ),
        kinds=("linker",),
    ),
    CauseRule(
        "computed-goto",
        "A computed `goto` requires a pointer",
        "Cast the operand to `void *`.",
        (Symptom(r"^computed goto must be pointer type"),),
        (Release("gcc", 12),),
    ),
    CauseRule(
        "fortran-argument-mismatch",
        "Mismatched Fortran arguments are errors",
        "Correct the call or add an interface. Meanwhile use -fallow-argument-mismatch.",
        (Symptom(r"^(?:Type|Rank) mismatch (?:in argument|between actual argument)"),),
        (Release("gcc", 10),),
    ),
)
_CXX_RULES = (
    _create_header_rule(
        "cstdint",
        r"u?int(?:_fast|_least)?(?:8|16|32|64|ptr|max)_t|U?INT(?:8|16|32|64)_(?:MAX|MIN|C)",
        13,
        15,
        16,
    ),
    _create_header_rule("limits", "numeric_limits", 11),
    _create_header_rule("memory", "unique_ptr|shared_ptr|weak_ptr|make_shared", 11, 12),
    _create_header_rule("thread", "this_thread|sleep_for", 11),
    _create_header_rule("utility", "exchange|as_const", 11, 12),
    _create_header_rule("array", "array", 12),
    _create_header_rule("iterator", "back_inserter|i?o?stream_iterator", 12),
    _create_header_rule("stdexcept", "runtime_error|logic_error|invalid_argument|out_of_range", 10),
    _create_header_rule(
        "algorithm",
        r"(?:find|count|remove)(?:_if)?|copy_if|(?:min|max)_element|reverse|unique|(?:all|any|none)_of"
        r"|copy_n|sort|clamp|transform|for_each",
        14,
    ),
    CauseRule(
        "cxx17-removed-features",
        "C++17, the new default, has no dynamic exception specifications or `register`",
        "Remove `throw(...)` and `register`. Meanwhile use -std=gnu++14.",
        (Symptom(r"^ISO C\+\+(?:17|1z) does not allow"),),
        _CXX17_DEFAULT,
    ),
    CauseRule(
        "cxx17-byte",
        "C++17, the new default, declares `std::byte`",
        "Qualify or rename the project's `byte`, or remove `using namespace std`. Meanwhile use -std=gnu++14.",
        (Symptom(r"^reference to 'byte' is ambiguous"),),
        _CXX17_DEFAULT,
    ),
    CauseRule(
        "const-comparator",
        "In C++17, a container's comparison object must be callable as const",
        "Declare the comparator's `operator()` const.",
        (Symptom(r"comparison object must be invocable as const"),),
        _CXX17_DEFAULT,
    ),
    CauseRule(
        "ordered-pointer-comparison",
        "Ordered comparison of a pointer with zero is an error",
        "Compare with `!= nullptr` or `== nullptr`.",
        (Symptom(r"^ordered comparison of pointer with integer zero"),),
        (Release("gcc", 11),),
        "c++",
    ),
    CauseRule(
        "allocator-rebind",
        "An allocator's `rebind` must yield the same allocator type",
        "Give an allocator that derives from std::allocator its own `rebind` member.",
        (Symptom(r"rebind_alloc<A::value_type> must be A"),),
        (Release("gcc", 13),),
    ),
    CauseRule(
        "implicit-move",
        "A returned local variable is always treated as an rvalue",
        "Return by value, or cast the variable to an lvalue reference.",
        (Symptom(r"^cannot bind non-const lvalue reference .* to an rvalue", r"\| +return \w+;"),),
        (Release("gcc", 13, "two-stage-or"),),
    ),
    CauseRule(
        "template-member-access",
        "Member accesses in templates are checked before instantiation",
        "Correct or delete the member function, or update the library that contains it.",
        (
            Symptom(r"^assignment of read-only member '\w[\w:]*<"),
            Symptom(r"^no member named '\w+' in '\w+<(?:[A-Z_]\w*(?:, )?)+>'"),
        ),
        (Release("gcc", 14), Release("clang", 19)),
    ),
    CauseRule(
        "template-body",
        "Errors in templates that are never instantiated are diagnosed",
        "Correct or delete the unused member. Meanwhile use -Wno-template-body.",
        # An undeclared name in a template is an error in every release, and only carries the option.
        (Symptom(r"^(?!.*(?:not a member of|not declared|does not name)).*\[-Wtemplate-body\]"),),
        (Release("gcc", 15),),
    ),
    CauseRule(
        "cxx20-template-id-constructor",
        "In C++20, a constructor's name cannot have template arguments",
        "Write `Name()` instead of `Name<T>()`.",
        (Symptom(r"^template-id not allowed for (?:con|de)structor"),),
        (Release("gcc", 14),),
    ),
    CauseRule(
        "cxx20-default",
        "C++20, the new default, rejects some valid C++17",
        "Port the code as the porting notes describe. Meanwhile use -std=gnu++17.",
        (
            Symptom(
                r"^expected .* before '(?:concept|requires|consteval|constinit|co_await|co_yield|char8_t)'"
            ),
            Symptom(r"\bchar8_t\b|^ambiguous overload for 'operator[!=]='|^implicit capture of 'this'"),
            Symptom(r"^no match for 'operator>>' .*istream.* and '(?:unsigned )?char ?\*'"),
            Symptom(
                r"std::allocator<",
                r"named '(?:destroy|construct|rebind|max_size|(?:const_)?(?:pointer|reference))'",
            ),
        ),
        (Release("gcc", 16, "cpp-failures"),),
        "c++",
    ),
    CauseRule(
        "autoconf-cxx11",
        "Autoconf before 2.73 selects -std=gnu++11 when the default is C++20",
        "Regenerate configure with Autoconf 2.73, or pass -std=gnu++17 in CXXFLAGS.",
        (
            Symptom(
                r"is not a member of 'std'|in namespace 'std' does not", r"only available from C\+\+1[47]"
            ),
        ),
        (Release("gcc", 16, "wrong-standard"),),
    ),
    CauseRule(
        "enum-constexpr-conversion",
        "A constant expression cannot hold a value outside its enumeration's range",
        "Give the enumeration a fixed underlying type, or update the library (Boost 1.86 or later).",
        (Symptom(r"", r"is outside the valid range of values .* enumeration type"),),
        (Release("clang", 16),),
    ),
    CauseRule(
        "template-keyword-arguments",
        "The `template` keyword must be followed by a template argument list",
        "Add `<>` after the name, or remove the keyword.",
        (Symptom(r"\[-Wmissing-template-arg-list-after-template-kw\]"),),
        (Release("clang", 19),),
    ),
    CauseRule(
        "libcxx-char-traits",
        "libc++ no longer defines `std::char_traits` for arbitrary types",
        "Use `std::vector` or `std::span` for bytes, or supply a traits class.",
        (Symptom(r"undefined template 'std::char_traits<"),),
        (Release("clang", 19, _LIBCXX_19_NOTES),),
    ),
    CauseRule(
        "libcxx-removed-features",
        "libc++ omits the library features that C++17, the new default, removed",
        "Replace the removed name. Meanwhile use -std=gnu++14.",
        _match_undeclared(
            "auto_ptr|unary_function|binary_function|random_shuffle|bind1st|bind2nd|ptr_fun|mem_fun"
        ),
        (Release("clang", 16),),
    ),
    CauseRule(
        "cxx-variable-length-array",
        "Variable-length arrays in C++ are diagnosed by default",
        "Use `std::vector`. Meanwhile use -Wno-vla-cxx-extension.",
        (Symptom(r"\[-Wvla-cxx-extension\]"),),
        (Release("clang", 18),),
    ),
    CauseRule(
        "const-reference-narrowing",
        "Narrowing from a const reference in a braced initializer is an error",
        "Add a `static_cast`. Meanwhile use -Wno-c++11-narrowing-const-reference.",
        (Symptom(r"\[-Wc\+\+11-narrowing-const-reference\]"),),
        (Release("clang", 18),),
    ),
    CauseRule(
        "coroutines-ts",
        "The Coroutines TS and its option were removed",
        "Use -std=c++20 and <coroutine>.",
        (Symptom(r"unknown argument.*'-fcoroutines-ts'|'experimental/coroutine' file not found"),),
        (Release("clang", 17),),
        kinds=("compile", "driver"),
    ),
    CauseRule(
        "version-script-undefined-symbol",
        "lld rejects a version script that names an undefined symbol",
        "Remove the symbol from the script. Meanwhile use -Wl,--undefined-version.",
        (Symptom(r"^version script assignment of .* failed: symbol not defined"),),
        (Release("clang", 17),),
        kinds=("linker",),
    ),
)
# Warnings that a release added or extended. They fail only builds that use -Werror.
_WARNING_RULES = tuple(
    CauseRule(
        f"warning-{name}",
        f"-W{name} is new or stricter, and the build uses -Werror",
        f"Correct the code, or use -Wno-error={name}.",
        (Symptom(rf"\[-W{name}\b"),),
        releases,
    )
    for name, releases in {
        "unused-but-set": (Release("gcc", 16, "changes-to-wunused"),),
        "unterminated-string-initialization": (Release("gcc", 15), Release("clang", 21)),
        "calloc-transposed-args": (Release("gcc", 14),),
        "dangling-reference": (Release("gcc", 13),),
        "enum-int-mismatch": (Release("gcc", 13),),
        "use-after-free": (Release("gcc", 12),),
        "dangling-pointer": (Release("gcc", 12),),
        "array-parameter": (Release("gcc", 11), Release("clang", 15)),
        "deprecated-non-prototype": (Release("clang", 15),),
        "single-bit-bitfield-constant-conversion": (Release("clang", 16),),
        "deprecated-literal-operator": (Release("clang", 20),),
        "nontrivial-memcall": (Release("clang", 20),),
    }.items()
)
_ANY_TOOL: tuple[DiagnosticKind, ...] = ("compile", "driver", "assembler", "linker", "configure")
_CROSS_RULES = (
    CauseRule(
        "host-headers",
        "The build machine's headers are used for the target",
        "Remove -I/usr/include from the flags and point pkg-config at the sysroot, or install the target's libc.",
        (
            Symptom(
                r"^'?(?:bits|gnu|asm|sys)/[\w.-]+(?:: No such file|' file not found)", path=r"^/usr/include/"
            ),
        ),
    ),
    CauseRule(
        "x86-only-code",
        "The code uses x86 intrinsics or assembly on another architecture",
        "Guard the code by architecture, or use a portability layer such as SIMDe.",
        (
            Symptom(r"^'?(?:\w*mmintrin|x86intrin|cpuid|sys/io)\.h(?:: No such file|' file not found)"),
            Symptom(
                r"only meant to be used on x86|unknown register name '%?[er][a-d]x'"
                r"|unknown mnemonic '(?:cpuid|rdtsc|pause)'"
            ),
        ),
        kinds=_ANY_TOOL,
    ),
    CauseRule(
        "host-cpu-option",
        "A machine option for the build machine is passed to the target's compiler",
        "Remove -march=native, -msse and similar options for this target.",
        (
            Symptom(r"(?:unknown|unsupported|unrecognized|bad|not support).*(?:'native'|=native')"),
            Symptom(
                r"(?:unrecognized command.line|unsupported) option '-m(?:sse|avx|mmx|32|64|fpmath|f16c|fma"
                r"|aes|popcnt|bmi)"
            ),
        ),
        kinds=_ANY_TOOL,
    ),
    CauseRule(
        "unknown-option",
        "The compiler does not support an option that the build passes",
        "Remove the option, or make the build test for it.",
        (Symptom(r"^unrecognized command.line option|^unknown argument:? '"),),
        kinds=_ANY_TOOL,
    ),
    CauseRule(
        "wrong-architecture",
        "An object or library was built for another architecture",
        "Pass the cross compiler to every sub-build, and search only the sysroot for libraries.",
        (
            Symptom(
                r"file in wrong format|[Rr]elocations in generic ELF|is incompatible with (?:elf|aarch64|arm)"
            ),
        ),
        kinds=("linker",),
    ),
    CauseRule(
        "target-program-on-host",
        "The build runs a program that was compiled for the target",
        "Compile build tools with the build machine's compiler, preset the check's result, or use an emulator.",
        (
            Symptom(
                r"Exec format error|cannot execute binary file|cannot run .*(?:compiled programs"
                r"|cross compiling)|(?i:try_run\(\)) invoked in cross|Can ?not run test applications"
            ),
        ),
        kinds=_ANY_TOOL,
    ),
    CauseRule(
        "old-config-sub",
        "config.sub or config.guess predates the target",
        "Replace both with current copies, or run `autoreconf -fi`.",
        (Symptom(r"cannot guess build type|config\.sub \S+ failed|machine '\S+' not recognized"),),
        kinds=_ANY_TOOL,
    ),
    CauseRule(
        "libatomic",
        "The target implements some atomic operations in libatomic",
        "Link with -latomic.",
        (Symptom(r"undefined (?:reference to|symbol:) '?__atomic_"),),
        kinds=("linker",),
    ),
    CauseRule(
        "position-independent-code",
        "A shared library or PIE links code that is not position-independent",
        "Compile the object or static library with -fPIC.",
        (Symptom(r"recompile with -fPI[CE]"),),
        kinds=("linker",),
    ),
    CauseRule(
        "unsigned-char",
        "Plain `char` is unsigned on this target",
        "Use `signed char`. Meanwhile use -fsigned-char.",
        (
            Symptom(
                r"narrowing conversion of '-\d+' from 'int' to 'char'"
                r"|evaluates to -\d+ which cannot be narrowed to type 'char'"
            ),
        ),
    ),
    CauseRule(
        "glibc-only-interface",
        "The code uses an interface of glibc that this C library lacks",
        "Guard its use with a configure check, or add a compatibility library.",
        (
            Symptom(
                r"^'?(?:execinfo|error|fts|argp|obstack|sys/cdefs|gnu/libc-version)\.h(?:: No such file"
                r"|' file not found)"
            ),
        ),
    ),
    CauseRule(
        "missing-library",
        "A library is not installed for the target",
        "Install the library's development package for the target architecture.",
        (Symptom(r"(?:cannot find|unable to find library|library not found for) -l"),),
        kinds=("linker",),
    ),
    CauseRule(
        "cuda-host-compiler",
        "The host compiler is newer than this CUDA release supports",
        "Upgrade CUDA, or select an older compiler with -ccbin.",
        (Symptom(r"unsupported (?:GNU|clang) version"),),
    ),
    CauseRule(
        "cmake-minimum-version",
        "CMake 4 rejects projects that require a version before 3.5",
        "Raise `cmake_minimum_required`. Meanwhile use -DCMAKE_POLICY_VERSION_MINIMUM=3.5.",
        (Symptom(r"Compatibility with CMake < 3\.5 has been removed"),),
        kinds=("configure",),
    ),
    CauseRule(
        "compiler-check",
        "The configure step's first compiler check fails",
        "Read the test program's error in config.log. Old Autoconf scripts need `autoreconf -fi` or -std=gnu89.",
        (
            Symptom(
                r"compiler cannot create executables|is not able to compile a simple test|cannot compile programs"
            ),
        ),
        kinds=("configure",),
    ),
    CauseRule(
        "compiler-out-of-memory",
        "The compiler or linker ran out of memory",
        "Lower the number of parallel jobs, or reduce debug information with -g1.",
        (Symptom(r""),),
        kinds=("memory",),
    ),
)
CAUSE_RULES = (*_C_RULES, *_CXX_RULES, *_WARNING_RULES, *_CROSS_RULES)
