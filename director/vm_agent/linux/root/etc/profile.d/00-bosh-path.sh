[ "$(id -u)" != 0 ] || export PATH="/var/vcap/bosh/bin:$PATH"
