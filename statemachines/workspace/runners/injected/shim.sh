# Stands on PATH in a program's place. The lines before this one set $injected and $preload.
program=${0##*/}

# Leave PATH first: a version manager's own shim would otherwise find this one again, for ever.
while case ":$PATH:" in *":$injected/bin:"*) true ;; *) false ;; esac; do
  PATH=":$PATH:"
  PATH="${PATH%%":$injected/bin:"*}:${PATH#*":$injected/bin:"}"
  PATH=${PATH#:}
  PATH=${PATH%:}
done

case $program in
  node)
    case $NODE_OPTIONS in *"$preload"*) ;; *) export NODE_OPTIONS="$preload${NODE_OPTIONS:+ $NODE_OPTIONS}" ;; esac ;;
  coverage | pytest | python*)
    case $PYTHONPATH in *"$injected/python"*) ;; *) export PYTHONPATH="$injected/python${PYTHONPATH:+:$PYTHONPATH}" ;; esac ;;
  *) exec "$injected/wrap" "$program" "$@" ;;
esac
exec "$program" "$@"
