"""Scripts that stand in for systemd's user manager on a loopback board."""

SYSTEMCTL = r"""
[ "$1" = --user ] && [ -n "$XDG_RUNTIME_DIR" ] || exit 1
for unit; do :; done
file=~/.config/systemd/user/$unit
main=$(cat ~/main 2>/dev/null)
run() { eval "env -i HOME=$HOME PATH=$PATH $1 $(sed -n "s/^$2=-*//p" $file)"; }
case $2 in
  enable) [ -f $file ] && touch ~/enabled ;;
  stop) kill -9 -$main 2>/dev/null; true ;;
  restart)
    kill -9 -$main 2>/dev/null
    run '' ExecStartPre
    eval "env -i HOME=$HOME PATH=$PATH setsid $(sed -n 's/^ExecStart=//p' $file) >~/journal 2>&1 &"
    echo $! >~/main ;;
  show) grep -qs '^State:.[^Z]' /proc/$main/status && echo $main || echo 0 ;;
esac
"""
LOGINCTL = """
case $* in
  show-user*) [ -e ~/lingers ] && echo Linger=yes ;;
  *enable-linger*) [ -e ~/forbidden ] && echo 'Access denied' >&2 && exit 1; touch ~/lingers ;;
esac
"""


def imitate_systemd(server):
    server.replace_tool("systemctl", SYSTEMCTL)
    server.replace_tool("loginctl", LOGINCTL)
    server.replace_tool("journalctl", "cat ~/journal")
