# Turns a fresh Debian into a machine's root. It runs in that root, after root.py has set the variables it uses.

groupadd --gid "$id" "$name"
useradd --uid "$id" --gid "$id" --groups sudo --home-dir "$home" --create-home --shell /bin/bash "$name"
install -d -o "$name" -g "$name" /memory

cat > /etc/sudoers.d/roost <<END
$name ALL=(ALL:ALL) NOPASSWD: ALL
Defaults env_keep += "SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT"
Defaults !fqdn, !syslog, !admin_flag
END
chmod 440 /etc/sudoers.d/roost

echo "$host" > /etc/hostname
cat > /etc/hosts <<END
127.0.0.1 localhost $host
::1 localhost ip6-localhost
END

# A login shell resets PATH. pip, which cannot write to Debian's packages and is not told this by sudo, uses ~/.local.
cat > /etc/profile.d/roost.sh <<END
PATH="$runtime/bin:\$HOME/.local/bin:\$PATH"
export PIP_BREAK_SYSTEM_PACKAGES=1
END

# The host's mirror may be private. So a machine gets Debian's own sources, as apt lists them.
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
sed 's|http://|https://|; s|^Types:.*|Types: deb|; s|^Components:.*|Components: main|' \
    /usr/share/doc/apt/examples/debian.sources > /etc/apt/sources.list.d/debian.sources
echo 'Acquire::Languages "none";' > /etc/apt/apt.conf.d/50roost

if [ -n "$systemd_marker" ]; then
    install -D -m 644 /dev/null "$systemd_marker"
    systemctl mask console-getty.service getty-static.service
fi
