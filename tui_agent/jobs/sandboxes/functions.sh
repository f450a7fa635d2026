# What runs inside a sandbox, in any POSIX shell. Each request is these functions and one call.
# A run's folder holds: launcher, started/ (the lock), pid, stop (why it was stopped) and exit (the marker).
# Running jobs keep the launcher of an earlier release, so never change those names or what the files hold.

reply() { printf '\ntui-agent-reply %s\n' "$*"; }
short_sleep() { sleep 0.01 2>/dev/null || sleep 1; }
write_atomic() { printf '%s\n' "$2" >"$1.$$" && mv -f "$1.$$" "$1"; }

# Linux ignores the limit on resident memory but shows it in /proc. Set to a huge random number, it labels
# every descendant, whatever becomes of its parent, session, environment or open files.
set_mark() { [ ! -r /proc/self/limits ] || ulimit -S -m "$1" 2>/dev/null || :; }

# One line for each process: pid, state, parent, group.
list_processes() {
    if [ -r /proc/self/stat ]; then
        grep -as '' /proc/[0-9]*/stat | LC_ALL=C sed -n 's|^/proc/\([0-9]*\)/stat:.*) |\1 |p'
    else
        ps -A -o pid= -o state= -o ppid= -o pgid=
    fi
}

# list_tree PIDS GROUP MARK SPARED: those processes and their descendants, except SPARED and its own.
list_tree() {
    {
        [ -z "$3" ] || grep -Els "^Max resident set +$3 " /proc/[0-9]*/limits | sed 's|[^0-9]||g'
        printf '%s\n' $1
        list_processes
    } | awk -v group="$2" -v spared="$4" '
        NF == 1 { ours[$1] = 1 }
        NF > 3 && $2 !~ /^[ZX]/ { parent[$1] = $3; if (group != "" && $4 == group) ours[$1] = 1 }
        END {
            for (pid in parent) {
                found = depth = 0
                for (up = pid; (up in parent) && up != spared && depth++ < 10000; up = parent[up])
                    if (up in ours) found = 1
                if (found && up != spared) print pid
            }
        }'
}

# kill_tree LEADER MARK GRACE: SIGTERM, then SIGKILL after GRACE seconds.
kill_tree() {
    left=$(list_tree "$1" "$1" "$2" $$)
    [ -z "$left" ] || kill -s TERM $left 2>/dev/null
    last=$(($(date +%s) + $3))
    kills=0
    while [ -n "$left" ] && [ $kills -lt 100 ]; do # one that is stuck in the kernel, or is root's, never goes
        [ "$(date +%s)" -lt "$last" ] || { kill -s KILL $left 2>/dev/null; kills=$((kills + 1)); }
        short_sleep
        left=$(list_tree "$left" "$1" "$2" $$)
    done
}

# Prints the pid of a run's launcher, but only while that pid is still the launcher.
launcher_pid() {
    pid=$(cat "$1/pid" 2>/dev/null) && [ -n "$pid" ] || return 1
    if [ -r /proc/self/stat ]; then
        grep -Fqs -e "$1/launcher" "/proc/$pid/cmdline"
    else
        ps -ww -o args= -p "$pid" | grep -Fq -e "$1/launcher"
    fi && echo "$pid"
}

# Sets $root, this user's folder for the runs of one sandbox.
find_root() {
    root=${TMPDIR:-/tmp}
    [ -d "$root" ] && [ -w "$root" ] || root=/tmp
    root=$(cd "$root" && pwd -P)/tui-agent-$(id -u)-$1
}

# prepare SANDBOX RUN
prepare() {
    find_root "$1"
    umask 077
    for try in 1 2 3 4 5; do # another run's `clean_up` may remove the empty parents meanwhile
        [ ! -L "$root" ] && mkdir -p "$root/$2" && [ -O "$root" ] && [ ! -L "$root" ] && reply ready "$root/$2" && return
    done
    reply refused "Cannot use $root in the sandbox; set TMPDIR there to a folder that this user can write."
}

# `&` is the last resort, as it would make the command ignore SIGINT, and leave it in the caller's session.
detach() {
    setsid -f "$@" ||
        perl -MPOSIX -e 'exit if fork; setsid; exec @ARGV' "$@" ||
        { nohup "$@" & }
}

start() {
    [ -d "$1/started" ] || [ ! -f "$1/launcher" ] || detach sh "$1/launcher" </dev/null >/dev/null 2>&1
    last=$(($(date +%s) + 15))
    until [ -f "$1/pid" ] || [ ! -f "$1/launcher" ] || [ "$(date +%s)" -gt "$last" ]; do short_sleep; done
    poll "$1"
}

# The launcher is looked at first: one that ends between the two looks has left its marker.
poll() {
    if [ ! -f "$1/exit" ] && launcher_pid "$1" >/dev/null; then
        reply running
    else
        reply "$(cat "$1/exit" 2>/dev/null || cat "$1/stop" 2>/dev/null || echo lost)"
    fi
}

# stop RUN MARK GRACE REASON. Taking the lock keeps a start that is still on its way from running.
stop() {
    mkdir "$1/started" 2>/dev/null
    [ -f "$1/stop" ] || write_atomic "$1/stop" "$4" 2>/dev/null
    kill_tree "$(launcher_pid "$1")" "$2" "$3"
    poll "$1"
}

clean_up() {
    rm -rf "$1" "${1%/*}/holder/${1##*/}"
    rmdir "${1%/*}/holder" "${1%/*}" "${1%/*/*}" 2>/dev/null
    reply forgotten
}

# fetch FILE OFFSET SIZE
fetch() { reply data "$(tail -c "+$(($2 + 1))" 2>/dev/null <"$1" | head -c "$3" | base64 | tr -d '\r\n')"; }

# release SANDBOX MARK: ends and removes all that one sandbox has made.
release() {
    find_root "$1"
    [ -O "$root" ] && for run in "$root"/*/*; do
        leader=$(launcher_pid "$run") && kill_tree "$leader" '' 2
    done
    kill_tree '' "$2" 2
    [ ! -O "$root" ] || rm -rf "$root"
}

# claim_tag TAG_FOLDER NAME. A folder can be renamed over an empty one only, so one of several concurrent starts wins.
claim_tag() {
    for held in "$1"/holder/*; do
        earlier=$1/${held##*/}
        if [ -f "$held" ] && { [ -f "$earlier/exit" ] || ! launcher_pid "$earlier"; }; then
            rm -f "$held"
            find "$earlier" -prune -mmin +1 -exec rm -rf {} + # a newer one may have a caller yet to read it
        fi
    done
    mkdir "$1/$2/holder" && true >"$1/$2/holder/$2" && mv -f "$1/$2/holder" "$1/"
}

finish() {
    write_atomic "$run/exit" "$*"
    exit
}

# The launcher, which has set run, label, out_file, watchdog and script.
launch() {
    set_mark "$label"
    mkdir "$run/started" || exit
    trap : HUP INT TERM # a command may signal its whole group
    write_atomic "$run/pid" $$
    rm -f "$run/launcher"
    [ ! -f "$run/stop" ] || exit
    claim_tag "${run%/*}" "${run##*/}" || finish busy
    mkdir -p -- "$(dirname -- "$out_file")" && true >"$out_file" ||
        finish refused "Cannot write $out_file in the sandbox; choose another out_file."
    printf '%s\n' "$script" >"$run/command" || finish refused "Cannot write in $run; is that disk full?"
    # Through a pipe: `>/dev/stderr` opens its target anew, and would empty a file.
    sink=$out_file copier=
    if mkfifo "$run/pipe" 2>/dev/null; then
        (trap '' HUP INT TERM; cat >>"$out_file" || cat >/dev/null) <"$run/pipe" &
        sink=$run/pipe copier=$!
    fi
    [ -z "$watchdog" ] || { printf '%s\n' "$watchdog" | sh & }
    shell=$(command -v bash || command -v sh)
    (exec "$shell" "$run/command" >>"$sink" 2>&1)
    code=$?
    tries=100 # what the command left running may hold the pipe open
    while [ -n "$copier" ] && kill -0 $copier 2>/dev/null && [ $((tries -= 1)) -gt 0 ]; do
        sleep 0.01 2>/dev/null || { sleep 1; break; }
    done
    [ ! -f "$run/stop" ] || exit
    [ -z "$watchdog" ] || { kill -s STOP $! && kill -s KILL $(list_tree $! '' '' none); }
    finish exited "$code" "$(date +%s)"
}
