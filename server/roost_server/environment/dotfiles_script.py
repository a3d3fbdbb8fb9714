"""What runs in a machine to apply a dotfiles repository. It is all bash, so it needs nothing of the guest's code."""

from roost_vm.link.messages.core import Exec

_APPLY = r"""
exec 2>&1
set -eu
repository=$1 folder=~/.dotfiles state=~/.local/state/roost/dotfiles
fail() { echo "roost: $*"; exit 1; }
set_aside() {
    mkdir -p "$(dirname "$aside/$1")"
    mv -T ~/"$1" "$aside/$1"
    echo "Moved ~/$1 to $aside/$1"
}
origin() { git config --file "$folder/.git/config" "$1" || true; }
mkdir -p "$state"
aside=$state/replaced-$(date +%FT%H%M%S.%3N)

if [[ $(origin remote.origin.url) == "$repository" ]]; then
    git -C "$folder" pull --ff-only --recurse-submodules ||
        fail "~/.dotfiles could not be updated. Mend what git says above, and apply it again."
else
    [[ ! -e $folder || $(origin roost.cloned) ]] ||
        fail "~/.dotfiles is there already, and is not a clone of $repository. Move it away, and apply again."
    rm -rf "$state/clone"
    git clone -q --recurse-submodules -c roost.cloned=true -c core.fileMode=false -- "$repository" "$state/clone" ||
        fail "$repository could not be cloned. Check the address and your network policy. A private one needs a token."
    if [[ -e $folder ]]; then
        while IFS= read -rd '' file; do  # Links into the clone that goes would dangle, so they become copies.
            if [[ -L ~/$file && $(readlink ~/"$file") == "$folder/$file" && ! -e $state/clone/$file ]]; then
                rm ~/"$file"
                cp -aT "$folder/$file" ~/"$file" || true
            fi
        done < <(git -C "$folder" ls-files -z)
        set_aside .dotfiles
    fi
    mv -T "$state/clone" "$folder"
fi

cd "$folder"
finish() { git config roost.applied "$repository"; exit; }
for script in install.sh install bootstrap.sh bootstrap script/bootstrap setup.sh setup script/setup; do
    [[ -f $script ]] || continue
    [[ $(head -n 1 "$script") != *$'\r' ]] || fail "$script has Windows line ends (CRLF). Commit it with LF."
    echo "Running $script"
    chmod +x "$script"
    "./$script" || fail "$script ended with status $?."
    finish
done

files=()
while IFS= read -rd '' file; do
    case $file in
        .github/* | .gitignore | .gitattributes | .gitmodules | .gitlab-ci.yml | .DS_Store | */.DS_Store) ;;
        .*) files+=("$file") ;;
    esac
done < <(git ls-files -z)
((${#files[@]})) || fail "The repository has no install.sh, and nothing at its top that starts with a dot."
for file in .profile .bash_profile .bash_login .bashrc .bash_aliases; do
    [[ ! -f $file || $(head -n 1 "$file") != *$'\r' ]] || fail "$file has Windows line ends (CRLF). Commit it with LF."
done
for file in "${files[@]}"; do
    [[ ~/$file -ef $file || $(readlink ~/"$file") == "$folder/$file" ]] && continue
    if [[ -e ~/$file || -L ~/$file ]]; then set_aside "$file"; fi
    mkdir -p "$(dirname ~/"$file")"
    ln -sT "$folder/$file" ~/"$file"
    echo "Linked ~/$file"
done
finish
"""
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "DEBIAN_FRONTEND": "noninteractive"}

ASK_APPLIED = Exec(["git", "config", "--file", ".dotfiles/.git/config", "roost.applied"])
"""Prints the repository that this disk has had applied. A fresh disk has had none."""


def applying(repository: str) -> Exec:
    return Exec(["bash", "-c", _APPLY, "dotfiles", repository], env=_UNATTENDED)
