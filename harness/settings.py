"""Host settings. Each is an environment variable; none changes the meaning of a recipe."""

import os
from pathlib import Path

SETTINGS = {
    "XREPRO_CACHE": "The cache directory. Default: `xrepro` in the user's cache directory.",
    "XREPRO_CACHE_LIMIT": (
        "Maximum cache size, such as `20G`, or `none`. Least recently used entries are evicted; results "
        "never are. Default: `10G`."
    ),
    "XREPRO_CONDA_MIRROR": "URL of the conda-forge channel. Default: py-rattler's.",
    "XREPRO_DEBIAN_MIRROR": (
        "URL of a Debian mirror. Default: the one in a Debian host's apt sources, else an official one."
    ),
    "XREPRO_DEBIAN_ARCHIVE": (
        "URL of the archive of retired suites, the first fallback. Default: Debian's, unless "
        "`XREPRO_DEBIAN_SNAPSHOT` is set."
    ),
    "XREPRO_DEBIAN_SNAPSHOT": "URL of Debian's snapshot archive, the last fallback. `none` disables both fallbacks.",
    "XREPRO_DEBIAN_SUITES": "Suites searched for compilers, in order. Default: `stable oldstable oldoldstable`.",
    "XREPRO_DEBIAN_KEYRING": "An additional keyring to trust, for a mirror that signs its own indexes.",
    "XREPRO_PYPI_INDEX": "URL of the index that serves NVIDIA's CUDA wheels. Default: `PIP_INDEX_URL`, else PyPI.",
    "XREPRO_CRATES_MIRROR": "URL that serves crates.io's files as `NAME/VERSION/download`.",
    "XREPRO_CA_BUNDLE": (
        "PEM file of CA certificates for every download, git included. Default: `REQUESTS_CA_BUNDLE`, "
        "`CURL_CA_BUNDLE` or `SSL_CERT_FILE`, else the system's."
    ),
    "XREPRO_BASE_IMAGE": "Image in which a rendered Dockerfile unpacks packages. It must have `sh` and `dpkg-deb`.",
    "XREPRO_BWRAP": "The bubblewrap program. Default: `bwrap` on the PATH, else conda-forge's.",
    "XREPRO_TIMEOUT": "Seconds for which a download may stay below 1 KiB/s before it is retried. Default: 20.",
}
_CA_VARIABLES = ("XREPRO_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


def get_setting(name: str) -> str | None:
    assert name in SETTINGS, name
    return os.environ.get(name, "").strip() or None


def get_cache_directory() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME", "").strip()
    # The XDG specification has a relative path ignored.
    directory = (
        get_setting("XREPRO_CACHE") or f"{user_cache if os.path.isabs(user_cache) else '~/.cache'}/xrepro"
    )
    return Path(directory).expanduser().resolve()


def get_data_directory(name: str) -> Path:
    """Return the data directory `name`: inside the package once installed, next to it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def get_ca_bundle() -> str | None:
    paths = (os.environ.get(variable, "").strip() for variable in _CA_VARIABLES)
    return next((os.path.abspath(os.path.expanduser(path)) for path in paths if path), None)


def get_ca_environment() -> dict[str, str]:
    """Return the environment variables that make git and py-rattler trust the CA bundle."""
    bundle = get_ca_bundle()
    return dict.fromkeys(("GIT_SSL_CAINFO", "SSL_CERT_FILE"), bundle) if bundle else {}
