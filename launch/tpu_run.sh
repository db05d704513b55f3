#!/bin/bash
# Starts `robust-jax "$@"` once, apart from the connection, and follows its log. A second call follows it again.
cd "$(dirname "$0")/.." || exit 1
own=.robust_jax
if [ ! -e $own/pid ]; then
  touch $own/log
  # shellcheck disable=SC2016
  setsid bash -c '"$@"; echo $? >"$0.new"; mv "$0.new" "$0"' $own/status $own/venv/bin/robust-jax "$@" >>$own/log 2>&1 </dev/null &
  echo $! >$own/pid
fi
tail --lines=+1 --follow --pid="$(cat $own/pid)" $own/log
