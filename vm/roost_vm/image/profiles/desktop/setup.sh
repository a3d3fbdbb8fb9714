#!/bin/sh -e
# XFCE on a virtual screen, noVNC in front of it on port 6080, and the agent's `desktop` command.
# VNC has no password: it listens on a Unix socket, and only the machine's owner can open its previews.

cat > /etc/systemd/system/desktop-screen.service <<'END'
[Unit]
Description=The desktop's virtual screen

[Service]
User=user
RuntimeDirectory=desktop
ExecStart=/usr/bin/Xtigervnc :0 -geometry 1280x800 -depth 24 -rfbport -1 -rfbunixpath /run/desktop/vnc \
    -SecurityTypes None -AlwaysShared -nolisten tcp
ExecStartPost=/bin/sh -c 'until DISPLAY=:0 xdotool getmouselocation >/dev/null 2>&1; do sleep 0.5; done'
TimeoutStartSec=600
Restart=always
END

cat > /etc/systemd/system/desktop.service <<'END'
[Unit]
Description=XFCE
Requires=desktop-screen.service
After=desktop-screen.service

[Service]
User=user
WorkingDirectory=~
Environment=DISPLAY=:0 LANG=C.UTF-8 NO_AT_BRIDGE=1
ExecStart=/usr/bin/dbus-run-session startxfce4
Restart=always

[Install]
WantedBy=multi-user.target
END

cat > /etc/systemd/system/desktop-web.service <<'END'
[Unit]
Description=noVNC
After=desktop-screen.service

[Service]
User=user
ExecStart=/usr/bin/websockify --web /usr/share/novnc --unix-target /run/desktop/vnc 127.0.0.1:6080
Restart=always

[Install]
WantedBy=multi-user.target
END
systemctl enable desktop.service desktop-web.service

cat > /usr/share/novnc/index.html <<'END'
<!doctype html>
<title>Desktop</title>
<meta http-equiv="refresh" content="0; url=vnc.html?autoconnect=1&reconnect=1&resize=scale">
END

# With no graphics card, compositing only costs CPU.
mkdir -p /etc/xdg/xfce4/xfconf/xfce-perchannel-xml
cat > /etc/xdg/xfce4/xfconf/xfce-perchannel-xml/xfwm4.xml <<'END'
<?xml version="1.0" encoding="UTF-8"?>
<channel name="xfwm4" version="1.0">
  <property name="general" type="empty"><property name="use_compositing" type="bool" value="false"/></property>
</channel>
END

echo 'export DISPLAY=:0' > /etc/profile.d/desktop.sh

cat > /usr/local/bin/desktop <<'END'
#!/bin/sh -e
export DISPLAY=:0
action=$1
[ $# = 0 ] || shift
case $action:$# in
    screenshot:[01]) file=${1:-/tmp/desktop.png}; scrot --overwrite --pointer --file "$file"; echo "$file" ;;
    click:[23]) xdotool mousemove -- "$1" "$2" click "${3:-1}" ;;
    double-click:2) xdotool mousemove -- "$1" "$2" click --repeat 2 1 ;;
    type:1) xdotool type -- "$1" ;;
    key:[1-9]) xdotool key -- "$@" ;;
    open:[1-9]*) setsid --fork "$@" </dev/null >/dev/null 2>&1 ;;
    *)
        echo "usage: desktop screenshot [FILE] | click X Y [BUTTON] | double-click X Y | type TEXT" >&2
        echo "               key KEY... | open COMMAND..." >&2
        exit 2 ;;
esac
END
chmod +x /usr/local/bin/desktop
