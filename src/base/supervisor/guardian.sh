# shellcheck shell=sh
# Leads a process group, and ends it when a line or the end of its input comes. It needs nobody else to be alive.
#
# Input: a line with the pid of the group's main process, and then the line that says stop.
# $1: the seconds from SIGTERM to SIGKILL. $2: a variable that marks descendants, or nothing. $3: a folder, or nothing.
trap '' HUP INT QUIT TERM USR1
grace=$1 mark=$2 folder=$3

# Prints the pid and the group of each process that has the mark, which finds those that have left the group too.
marked() {
  [ -n "$mark" ] || return 0
  if [ ! -d /proc/self ]; then
    # shellcheck disable=SC2009 # pgrep does not see variables.
    ps -axEww -o pid=,pgid=,command= | grep "${mark}=[1]" | while read -r pid group _; do echo "$pid $group"; done
  elif [ "$own_pid" = $$ ]; then
    grep -ls "$mark=1" /proc/[0-9]*/environ | while read -r file; do
      # shellcheck disable=SC2086 # It is cut into its fields.
      read -r stat <"${file%/*}/stat" && set -- ${stat##*) } && echo "${stat%% *} $3"
    done
  fi
}

# Without a main process, the grace is for others to leave the folder.
has_work() {
  # Once it has ended, its pid may become another's.
  [ -z "$alive" ] || kill -0 "$alive" || alive=
  [ -z "$child" ] || [ -n "$alive" ] || [ -n "$(marked)" ]
}

# The /proc of another namespace has other pids.
own_pid=
[ ! -d /proc/self ] || read -r own_pid _ </proc/self/stat
read -r child
alive=$child
read -r _

kill -s TERM 0
# A second SIGTERM would cut a program's own grace short.
marked | while read -r pid group; do [ "$group" = $$ ] || kill -s TERM "$pid"; done

# SIGUSR1 says that the main process has ended. Whoever takes the folder away needs its place at once.
trap : USR1
sleep "$grace" &
timer=$!
while has_work; do
  if ! kill -0 "$timer" || { [ -n "$folder" ] && [ ! -d "$folder" ]; }; then
    [ -z "$alive" ] || kill -s KILL "$alive"
    # They may fork meanwhile, and a large process takes a moment to let go of its locks.
    for _ in 1 2 3 4 5; do
      left=$(marked)
      [ -n "$left" ] || break
      echo "$left" | while read -r pid _; do kill -s KILL "$pid"; done
      sleep 0.05
    done
    break
  fi
  sleep 0.05 &
  wait $!
done

[ ! -d "$folder" ] || rm -rf "$folder" || { chmod -R u+rwx "$folder" && rm -rf "$folder"; }
kill -s KILL 0
