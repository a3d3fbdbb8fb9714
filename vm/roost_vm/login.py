"""Gives a command that has no terminal the environment that a new terminal would have.

nvm, pyenv and their like extend PATH in ~/.bashrc, below the line that returns unless the shell is interactive. So an
interactive login shell reads the start-up files, apart from the command and its input and output, and reports the
variables that they set. That is done for each command, since installing a program can change the result and leave
those files as they were.

It is all bash, so it needs nothing of the guest's code, which in a sleeping machine may be an earlier release's.
"""

from collections.abc import Iterable, Sequence

PATIENCE_SECONDS = 10
"""How long a command waits for the start-up files."""
BACKGROUND_SECONDS = 60
"""How long they may take when no command waits for them."""

_OF_THE_SHELL = ("_", "OLDPWD", "PS1", "PWD", "SHLVL", "TERM")

# Writes a line `export NAME=VALUE` for each change, and a NUL. If the files were slow, the memo gets those lines too.
_REPORT = r"""
roost_began=$EPOCHREALTIME roost_memo=$1 roost_patience=$2
set --
exec {roost_out}>&1 >/dev/null
declare -A roost_before
for roost_name in $(compgen -e); do roost_before[$roost_name]=${!roost_name}; done
roost_report() {
    trap - EXIT; trap '' HUP; set +eu
    local IFS=$'\n' name line report=
    for name in $(compgen -e); do
        [[ ${roost_before[$name]+set} && ${roost_before[$name]} == "${!name}" ]] && continue
        printf -v line 'export %s=%q\n' "$name" "${!name}"
        report+=$line
    done
    if [[ $1 ]] || ((SECONDS > roost_patience)); then
        (umask 077; PATH=/usr/bin:/bin draft=$roost_memo.$$; mkdir -p "${draft%/*}"
            printf %s "$report" > "$draft" && touch -d "@$roost_began" "$draft" && mv -f "$draft" "$roost_memo")
    elif [[ -e $roost_memo ]]; then
        /bin/rm -f "$roost_memo"
    fi
    printf '%s\0' "$report$1" >&"$roost_out"
    kill -HUP 0  # as closing a terminal does
    exit
}
trap roost_report EXIT
trap 'roost_report roost_late=1' HUP
exec() { [[ $BASHPID == "$$" ]] || builtin exec "$@"; }  # `exec tmux` would end the reading
unset HISTFILE
cd
. /etc/profile
for roost_name in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $roost_name ]]; then . "$roost_name"; break; fi
done
roost_report
"""

# While slow files stay as they are, a command takes the memo at once, and it is renewed in the background.
_RUN = r"""
roost_changes() {
    local script=$1 patience=$2 background=$3 memo=~/.cache/roost/slow-start-up file current=1 report
    ask() {
        exec /usr/bin/setsid /usr/bin/timeout -s HUP -k 2 "$1" \
            /bin/bash --noprofile --norc -lic "$script" bash "$memo" "$patience"
    }
    for file in /etc/profile ~/.bash_profile ~/.bash_login ~/.profile ~/.bashrc; do
        [[ $memo -nt $file ]] || current=
    done
    if [[ $current ]] && report=$(<"$memo"); then
        ask "$background" >/dev/null &
    else
        IFS= read -rd '' -t $((patience + 5)) report < <(ask "$patience") || report=roost_late=1
    fi
    printf %s "$report"
}
roost_path=$PATH
while IFS= read -r roost_line; do
    roost_name=${roost_line#export }
    [[ $4 == *"=${roost_name%%=*}="* ]] || eval "$roost_line"
done <<< "$(roost_changes "$@" </dev/null 2>/dev/null)"
[[ $roost_late ]] && echo "roost: ~/.profile or ~/.bashrc did not finish in $2 s, so the rest of it is left out." >&2
IFS=: read -ra roost_folders <<< "$roost_path"
for roost_name in "${roost_folders[@]}"; do [[ :$PATH: == *:"$roost_name":* ]] || PATH+=:$roost_name; done
shift 4
if ! [[ $1 == */* && -e $1 ]] && ! type -P -- "$1" >/dev/null; then
    echo "roost: $1: no such command or folder in the machine." >&2
    exit 127
fi
exec -- "$@"
"""


def as_in_a_terminal(argv: Sequence[str], keep: Iterable[str] = ()) -> list[str]:
    """The argv of a process that becomes `argv`.

    The start-up files cannot change the variables named in `keep`, nor take a folder off PATH.
    """
    kept = "=".join(["", *_OF_THE_SHELL, *keep, ""])
    limits = (str(PATIENCE_SECONDS), str(BACKGROUND_SECONDS))
    return ["/bin/bash", "--norc", "-c", _RUN, "roost", _REPORT, *limits, kept, *argv]
