#!/bin/sh
# Turns a fresh Debian or Ubuntu system into what BOSH releases expect of a stemcell. It runs inside that system.
set -eu

for group in admin bosh_sshers bosh_sudoers; do groupadd --system --force "$group"; done
useradd --uid 1000 --user-group --create-home --shell /bin/bash --groups admin,adm,bosh_sshers vcap
id syslog >/dev/null 2>&1 || useradd --system --user-group --shell /usr/sbin/nologin --groups adm syslog
printf '%s\n' '%admin ALL=(ALL) ALL' '%bosh_sudoers ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/bosh
chmod 440 /etc/sudoers.d/bosh

localedef --inputfile en_US --charmap UTF-8 en_US.UTF-8
echo 'LANG=en_US.UTF-8' >/etc/default/locale

cat >/etc/rsyslog.conf <<'END'
module(load="imuxsock")
$FileOwner syslog
$FileGroup adm
$FileCreateMode 0640
$Umask 0022
$PrivDropToUser syslog
$PrivDropToGroup syslog
$WorkDirectory /var/spool/rsyslog
$IncludeConfig /etc/rsyslog.d/*.conf
END
cat >/etc/rsyslog.d/50-default.conf <<'END'
auth,authpriv.* /var/log/auth.log
*.*;auth,authpriv.none -/var/log/syslog
END
chown syslog:adm /var/spool/rsyslog
chown root:syslog /var/log
chmod 775 /var/log

# Each VM makes a host key of its own, at its first `bosh ssh`.
rm -f /etc/ssh/ssh_host_*

# Settings of the whole kernel are not a container's to make.
rm -f /etc/sysctl.d/*.conf /usr/lib/sysctl.d/*.conf
: >/etc/sysctl.conf

# A VM has no route to a mirror, and must not learn the host's credentials for one.
rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap /var/lib/apt/lists/*
