"""The built-in image: a root filesystem made from the host's own packages, and cached for all state folders."""

import hashlib
import os
import platform
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from director.clouds.base import CpiError
from director.clouds.container import user_namespace
from director.clouds.container.host import environment, subordinate_ids
from director.system.files import locked

_PACKAGES = """
    autoconf automake bind9-dnsutils bind9-host bison build-essential bzip2 ca-certificates cmake cron curl file flex
    gettext gpg iproute2 iptables iputils-ping kmod less libaio-dev libbz2-dev libcap-dev libcap2-bin
    libcurl4-openssl-dev libgcrypt20-dev libicu-dev libncurses-dev libreadline-dev libssl-dev libtool libxml2-dev
    libxslt1-dev locales logrotate lsb-release lsof mawk net-tools netbase netcat-openbsd openssh-server openssl perl
    pkg-config procps psmisc python3 rsync rsyslog rsyslog-gnutls rsyslog-openssl rsyslog-relp runit strace sudo tcpdump
    tzdata unzip uuid-dev wget xz-utils zip zlib1g-dev
""".split()  # noqa: SIM905
_SCRIPT = Path(__file__).with_name("image.sh")
_COMPONENTS = ("main", "universe")
_UNUSED_FILES = ("/usr/share/doc/*", "/usr/share/info/*", "/usr/share/man/*", "/usr/share/locale/*/*")
_SETTING_UP = re.compile(r"Setting up (\S+)")
_PHASE = re.compile(r"I: ((?:running apt-get update|downloading|extracting|installing|creating tarball).*?)\.*$")
_PACKAGES_PER_REPORT = 25
_SCRATCH = "/var/tmp"
"""Where the image is built. mmdebstrap runs as a subordinate user, who could not enter a private folder."""

Report = Callable[[str], None]


def image_name() -> str:
    """The host's distribution and release, such as `debian-bookworm`, which the image has too."""
    release = platform.freedesktop_os_release()
    return f"{release['ID']}-{release.get('VERSION_CODENAME', 'unknown')}"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "director"


def image_folder() -> Path:
    """Where the image is once it is whole. Another recipe, or other owners for its files, make another image."""
    recipe = hashlib.sha256(repr((_PACKAGES, subordinate_ids())).encode() + _SCRIPT.read_bytes())
    return cache_folder() / "images" / f"{image_name()}-{recipe.hexdigest()[:12]}"


def ensure_image(report: Report = lambda _: None) -> Path:
    """Builds the image unless it is cached, or waits for the process that is building it."""
    image = image_folder()
    if not image.exists():
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        image.parent.mkdir(mode=0o700, exist_ok=True)
        with locked(image.parent), TemporaryDirectory(prefix="director-image-", dir=_SCRATCH) as scratch:
            if not image.exists():
                _bootstrap(archive := Path(scratch, "image.tar"), report)
                report("unpacking")
                user_namespace.remove(partial := image.with_name(".partial"))
                user_namespace.unpack(archive, partial)
                partial.rename(image)
    return image


def _bootstrap(archive: Path, report: Report) -> None:
    """Runs mmdebstrap, which writes the image as a tarball, and reports how far it has got."""
    suite = image_name().partition("-")[2]
    sources = archive.with_name("sources.list")
    sources.write_text(_host_sources(suite))
    command = [
        *("mmdebstrap", "--verbose", "--mode=unshare", "--variant=minbase", "--keyring=/usr/share/keyrings"),
        f"--include={','.join(_PACKAGES)}",
        *(f"--aptopt={line}" for line in _output_of("apt-config", "dump", "--no-empty", "Acquire") if _is_access(line)),
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _UNUSED_FILES),
        '--customize-hook=chroot "$1" sh -c "$IMAGE_SCRIPT"',
        *(suite, str(archive), "-"),
    ]  # fmt: skip
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    variables = {**environment(), **proxies, "TMPDIR": _SCRATCH, "IMAGE_SCRIPT": _SCRIPT.read_text()}
    lines = []
    with (
        sources.open() as stdin,
        subprocess.Popen(
            command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=variables, cwd="/", text=True
        ) as builder,
    ):
        installed = 0
        for line in builder.stdout or ():
            lines.append(line.rstrip())
            if phase := _PHASE.match(line):
                report(phase[1])
            elif _SETTING_UP.match(line) and (installed := installed + 1) % _PACKAGES_PER_REPORT == 0:
                report(f"{installed} packages installed")
    if builder.returncode:
        output = re.sub(r"://[^/\s]*@", "://", "\n".join(lines[-15:]))
        fix = "see that `sudo apt-get update` works and that /var/tmp has 3 GB free"
        raise CpiError("CloudError", f"mmdebstrap could not build the image:\n{output}", fix=fix)


def _is_access(setting: str) -> bool:
    """Whether one of apt's settings says how to reach or trust a mirror."""
    return bool(re.match(r"Acquire::(https?::|Check-|Retries)", setting, re.IGNORECASE))


def _host_sources(suite: str) -> str:
    """The host's sources for its own release, without those of other vendors."""
    fields = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    targets = _output_of("apt-get", "indextargets", "--no-release-info", "--format", fields, "Created-By: Packages")
    suites = (suite, f"{suite}-updates", f"{suite}-security")
    wanted = re.compile(rf"\S+ ({'|'.join(map(re.escape, suites))}) ({'|'.join(_COMPONENTS)})")
    if not (sources := dict.fromkeys(filter(wanted.fullmatch, targets))):
        fix = "use a host with Debian 12, Ubuntu 24.04 or later, whose apt sources name its release"
        raise CpiError("CloudError", f"this host has no package sources for {image_name()}", fix=fix)
    return "".join(f"deb {source}\n" for source in sources)


def _output_of(*command: str) -> list[str]:
    return subprocess.run(command, capture_output=True, text=True, env=environment(), check=True).stdout.splitlines()
