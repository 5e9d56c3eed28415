"""Autoconf and Automake, and hand-written `configure` scripts with the same conventions."""

import posixpath
import re
import shlex

from harness.buildsystems.base import (
    BuildContext,
    BuildRequirements,
    BuildScripts,
    BuildSystem,
    ProjectFiles,
    format_make_command,
)
from harness.recipe.build import Build

UPDATE_CONFIG_SUB = "update-config-sub"
# Manuals do not affect compilation, and Texinfo is a large download.
SKIP_MANUALS = "skip-manuals"
_GENERATOR_PACKAGES = ("autoconf", "autoconf-archive", "automake", "autopoint", "gettext", "libtool")
_PATCHED_INPUT = re.compile(rb"(?m)^\+\+\+ \S*(?:configure\.(?:ac|in)|\.am|\.m4)(?:\s|$)")
_PATCHED_OUTPUT = re.compile(rb"(?m)^\+\+\+ \S*(?:configure|Makefile\.in)(?:\s|$)")
_ACTION_COMMANDS = {
    "autoreconf": "autoreconf --force --install || { [ -f autogen.sh ] && NOCONFIGURE=1 bash autogen.sh; }",
    # A checkout or a copy writes files in any order, after which make would run one exact Automake version.
    # An input that is minutes newer than `configure` was edited, and keeps its timestamp.
    "backdate-inputs": (
        "find . -type f \\( -name 'configure.[ai][cn]' -o -name '*.m4' -o -name '*.am' -o -name '*.mk'"
        ' -o -name acconfig.h \\) ! -newermt "@$(($(stat -c %Y configure) + 300))" -exec touch -d @2 {} +'
    ),
    # A config.sub from before the target existed rejects its triple.
    UPDATE_CONFIG_SUB: (
        "for name in config.sub config.guess; do\n"
        '    find . -name "$name" -exec cp --remove-destination "/usr/share/misc/$name" {} \\;\n'
        "done"
    ),
}


class Autotools(BuildSystem):
    marker_files = ("configure", "configure.ac", "configure.in")

    def list_requirements(self, project: ProjectFiles, settings: Build) -> BuildRequirements:
        has_patched_input = any(map(_PATCHED_INPUT.search, project.patches))
        has_patched_output = any(map(_PATCHED_OUTPUT.search, project.patches))
        regenerates = not project.has_file("configure") or (has_patched_input and not has_patched_output)
        actions = ["autoreconf"] if regenerates else [] if has_patched_input else ["backdate-inputs"]
        if regenerates or "--host" in project.read_text("configure"):
            actions += [UPDATE_CONFIG_SUB, "pass-host"]
        generators = _GENERATOR_PACKAGES if regenerates or has_patched_input else ()
        return BuildRequirements(("autotools-dev", "file", "m4", *generators), (*actions, SKIP_MANUALS))

    def create_scripts(self, context: BuildContext) -> BuildScripts:
        actions = context.plan.actions
        # Equal triples turn cross-compilation mode off, so that configure runs its test programs.
        build_machine = context.target if context.plan.emulated_from == "configure" else context.host
        triples = [f"--build={build_machine.triple}", f"--host={context.target.triple}"]
        arguments = [*(triples if "pass-host" in actions else ()), *context.settings.options]
        commands = [
            # These would carry the results of another compiler's configure run.
            "find . -type f \\( -name config.cache -o -name config.status -o -name '*.lo' \\) -delete",
            *(_ACTION_COMMANDS[action] for action in actions if action in _ACTION_COMMANDS),
            "chmod +x configure",
            shlex.join(["./configure", *arguments]),
        ]
        # AC_CHECK_PROG finds a program only by its name, and not by its path.
        tools = context.tools.env
        env = {name: posixpath.basename(path) for name, path in tools.items() if name in ("AR", "RANLIB")}
        env |= {"MAKEINFO": "true"} if SKIP_MANUALS in actions else {}
        return BuildScripts("\n".join(commands), format_make_command(context), env=env)
