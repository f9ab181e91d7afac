# The shell of one machine in test_manual.py. It starts in the folder that holds the machine's
# files. Each line of input names a script to run, and gets the number of commands that failed.
#
# The functions stand in for the programs that cannot run here. Each refuses what it does not know.

disk=$PWD
cd home || exit
trap 'kill $(jobs -p)' EXIT

sudo() { is_root=yes "$@"; }

needs_root() { [ "${is_root:-}" ] || { echo "${FUNCNAME[1]} needs sudo"; false; }; }

make() {
    command make --dry-run --directory "$CHECKOUT" "$@" >"$disk/recipe" || return
    case $1 in
    build) mkdir -p target && ln -sfn "$PROGRAMS" target/release ;;
    deb)
        mkdir -p dist
        for arch in $(sed -n 's/^for arch in \([^;]*\);.*/\1/p' "$disk/recipe"); do
            touch "dist/sspp_0_$arch.deb"
        done
        ;;
    *) false ;;
    esac
}

apt-get() {
    needs_root && [[ $# = 2 && $1 = install && $2 = ./* && -f $2 ]] || return
    # The namespace has only one user.
    echo sspp:x:0:0::/:/usr/sbin/nologin >"$disk/etc/passwd"
    ssppctl() { needs_root && "$PROGRAMS/ssppctl" "$@"; }
}

systemctl() {
    needs_root || return
    case $* in
    "enable --now ssppd@"*) start_service "${3#ssppd@}" ;;
    "restart ssppd@"*) kill "$service" && wait "$service" && start_service "${2#ssppd@}" ;;
    daemon-reload) ;;
    *) false ;;
    esac
}

# Locking memory needs a limit that only the real root can raise.
start_service() {
    local command
    command=$(sed -n "s/%i/$1/; s/ --lock-memory//; s,^ExecStart=/usr/local/bin/,,p" \
        "$CHECKOUT/systemd/ssppd@.service")
    mkdir -p "$disk/run/sspp/$1"
    : >"$disk/ssppd@$1.log"
    "$PROGRAMS"/$command </dev/null &>>"$disk/ssppd@$1.log" &
    service=$!
    until grep -q ready: "$disk/ssppd@$1.log"; do
        kill -0 "$service" || { cat "$disk/ssppd@$1.log"; return 1; }
        sleep 0.02
    done
}

journalctl() { needs_root && [[ $# = 4 && $1 = -u && $3 = -n ]] && tail -n "$4" "$disk/$2.log"; }

# Not a subshell, so that what a script exports is there for the next one.
while read -r script; do
    failures=0
    trap '((++failures))' ERR
    source "$script" </dev/null &>"$disk/output"
    trap - ERR
    echo "$failures"
done
