"""Turns cloud-init's `#cloud-config` into shell commands, since a stemcell has no cloud-init."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from planners.heat.hot.parameters import to_boolean
from planners.heat.hot.problems import invalid, no_counterpart
from planners.heat.hot.symbols import Filtered, Symbol, SymbolTokens, joined, known, opened, symbols_in, unnamed
from planners.heat.hot.text_functions import as_text, list_join
from planners.heat.resources.base import Names

Line = str | Symbol
_WITHOUT_EFFECT = ("merge_how", "merge_type", "output", "final_message")
_DECODERS = {"": "cat {}", "text/plain": "cat {}", "b64": "base64 --decode {}", "base64": "base64 --decode {}"}
_RANDOM_OR_HASHED = re.compile(r":(R|RANDOM|\$\w+\$.+\$.+)$")
_USER_KEYS = {"name", "gecos", "groups", "shell", "sudo", "lock_passwd", "ssh_authorized_keys"}


def word(value: Any) -> Line:
    """A value as one word of a shell command."""
    text = as_text(unnamed(value))
    return Filtered(text, "shellescape") if any(symbols_in(text)) else shlex.quote(known(text))


def command(*words: Any) -> Line:
    return list_join([" ", list(map(word, words))])


def merge(earlier: dict[str, Any], later: Any) -> None:
    """Merges one part's config into those before it. Its lists replace theirs, unless it asks to append."""
    later = {str(key).replace("-", "_"): value for key, value in (opened(later) or {}).items()}
    appends = "append" in repr([later.get("merge_how"), later.get("merge_type")])
    for key, value in later.items():
        is_added = appends and isinstance(value, list) and isinstance(earlier.get(key), list)
        earlier[key] = earlier[key] + value if is_added else value


@dataclass
class SetupCommands:
    """The commands that prepare a VM before its scripts run, and the files of its job that they copy."""

    folder: str
    lines: list[Line] = field(default_factory=list)
    files: dict[str, Line] = field(default_factory=dict)
    _names: Names = field(default_factory=lambda: Names(also="."))

    def write(self, path: Any, content: Any, mode: Any = None, decoder: str = "cat {}", appends: bool = False) -> None:
        path = unnamed(path)
        name = self._names.take(path.rpartition("/")[2].strip(".") if isinstance(path, str) else "file")
        self.files[f"files/{name}"] = as_text(content)
        target, mode = word(path), f"{mode:04o}" if isinstance(mode, int) else mode or "0644"
        self.lines.append(joined(['mkdir -p -- "$(dirname -- ', target, ')" && touch -- ', target]))
        self.lines.append(command("chmod", mode, "--", path))
        self.lines.append(joined([decoder.format(f"{self.folder}/files/{name}"), " >>" if appends else " >", target]))

    def apply(self, config: dict[str, Any]) -> list[Line]:
        """Adds the commands of a config, and returns its `runcmd`, which comes after the scripts."""
        steps: dict[str, Callable[[Any], None]] = {
            "bootcmd": lambda value: self.lines.extend(_commands(value)),
            "users": self._add_users,
            "write_files": self._write_files,
            "hostname": lambda value: self.lines.append(command("hostname", value)),
            "manage_etc_hosts": self._name_host,
            "ca_certs": self._trust,
            "password": lambda value: self._set_password(joined(["vcap:", as_text(value)])),
            "chpasswd": self._set_passwords,
            "ssh_pwauth": self._allow_passwords,
            "ssh_authorized_keys": lambda value: self._authorize("vcap", value),
            "timezone": lambda value: self.lines.append(
                command("ln", "-sf", joined(["/usr/share/zoneinfo/", value]), "/etc/localtime")
            ),
            "package_update": lambda value: self._apt(to_boolean(known(value)), "update"),
            "package_upgrade": lambda value: self._apt(to_boolean(known(value)), "dist-upgrade", "--yes"),
            "packages": lambda value: self._apt(bool(value), "install", "--yes", *map(_package, opened(value))),
        }
        for key in config:
            if key not in (*steps, "runcmd", *_WITHOUT_EFFECT):
                raise no_counterpart(f"cloud-init's {key!r} in its user data", "do that in a script instead")
        try:
            for key, step in steps.items():
                if config.get(key) is not None:
                    step(config[key])
            key = "runcmd"
            return list(_commands(config.get(key) or []))
        except (TypeError, ValueError, LookupError, AttributeError):
            raise invalid(f"{key!r} in its cloud config is malformed", "see cloud-init's documentation") from None

    def _write_files(self, entries: Any) -> None:
        for entry in opened(entries):
            encoding = known(entry.get("encoding", "")).lower()
            packed, _, inner = encoding.rpartition("+")
            if inner not in _DECODERS or packed not in ("", "gz", "gzip") or "source" in entry:
                raise no_counterpart("a file from a URL, or in a binary encoding,", "give it as text, or in base64")
            decoder = _DECODERS[inner] + " | gunzip" * bool(packed)
            self.write(
                entry["path"], entry.get("content"), entry.get("permissions"), decoder, bool(entry.get("append"))
            )
            if entry.get("owner"):
                self.lines.append(command("chown", entry["owner"], "--", entry["path"]))

    def _set_password(self, entry: Line) -> None:
        """Sets a password from `USER:PASSWORD`."""
        if isinstance(bare := unnamed(entry), str) and _RANDOM_OR_HASHED.search(bare):
            raise no_counterpart("a random or hashed password in its cloud config", "do that in a script instead")
        self.lines.append(joined(["printf '%s\\n' ", word(entry), " | chpasswd"]))

    def _set_passwords(self, settings: Any) -> None:
        if settings.keys() - {"list", "expire"}:
            raise no_counterpart("more than 'list' and 'expire' in its 'chpasswd'", "do that in a script instead")
        if not isinstance(entries := unnamed(settings.get("list") or []), list):
            tokens = SymbolTokens(entries)
            entries = map(tokens.decode, filter(None, tokens.encode(entries).splitlines()))
        for entry in entries:
            self._set_password(entry)

    def _allow_passwords(self, is_allowed: Any) -> None:
        answer = "yes" if to_boolean(known(is_allowed)) else "no"
        self.lines.append(f"sed -i '1i PasswordAuthentication {answer}' /etc/ssh/sshd_config && service ssh reload")

    def _name_host(self, is_wanted: Any) -> None:
        if known(is_wanted):
            self.lines.append('echo "127.0.1.1 $(hostname)" >>/etc/hosts')

    def _trust(self, settings: Any) -> None:
        if settings.get("remove_defaults") or settings.get("remove-defaults"):
            self.lines.append("sed -i 's/^[^#!]/!&/' /etc/ca-certificates.conf")
        trusted = settings.get("trusted") or []
        for number, certificate in enumerate(trusted if isinstance(trusted, list) else [trusted], 1):
            self.write(f"/usr/local/share/ca-certificates/user-data-{number}.crt", certificate)
        self.lines.append("update-ca-certificates")

    def _add_users(self, users: Any) -> None:
        for entry in opened(users):
            if entry == "default":
                continue
            given = entry if isinstance(entry, dict) else {"name": entry}
            user = {key.replace("-", "_"): value for key, value in given.items()}
            if others := user.keys() - _USER_KEYS:
                raise no_counterpart(f"a user's {min(others)!r} in its cloud config", "do that in a script instead")
            name, groups = known(user["name"]), known(user.get("groups") or [])
            self.lines.append(command("useradd", "--create-home", "--shell", user.get("shell", "/bin/sh"), "--", name))
            for group in map(str.strip, groups.split(",") if isinstance(groups, str) else groups):
                self.lines += command("groupadd", "--force", "--", group), command("usermod", "-aG", group, "--", name)
            if rules := user.get("sudo"):
                lines = [joined([name, " ", rule, "\n"]) for rule in (rules if isinstance(rules, list) else [rules])]
                self.write("/etc/sudoers.d/user-data", joined(lines), "0440", appends=True)
            self._authorize(name, user.get("ssh_authorized_keys") or [])

    def _authorize(self, user: str, keys: Any) -> None:
        if keys := opened(keys):
            folder = "/root/.ssh" if user == "root" else f"/home/{user}/.ssh"
            self.write(f"{folder}/authorized_keys", joined([list_join(["\n", keys]), "\n"]), "0600", appends=True)
            self.lines.append(command("chown", "-R", f"{user}:", "--", folder))

    def _apt(self, is_wanted: bool, *words: Any) -> None:
        if is_wanted and "apt-get update" not in self.lines:
            self.lines.append("apt-get update")
        if is_wanted and words != ("update",):
            self.lines.append(joined(["DEBIAN_FRONTEND=noninteractive ", command("apt-get", *words)]))


def _package(entry: Any) -> Any:
    return list_join(["=", entry]) if isinstance(entry, list) else entry


def _commands(entries: Any) -> Iterator[Line]:
    """Text is a line for the shell, and a list is a command's words."""
    if not isinstance(entries := opened(entries), list) or any(isinstance(entry, dict) for entry in entries):
        raise TypeError
    for entry in entries:
        yield command(*entry) if isinstance(entry, list) else as_text(entry)
