#!/bin/sh
# Installed as /usr/local/bin/streamer: runs the CLI with the service's state directory and MQTT password.
root=
export STATE_DIRECTORY="$root/var/lib/streamer"
credential=$root/etc/credstore/streamer.mqtt-password
if [ -r "$credential" ] && [ -z "${STREAMER_MQTT__PASSWORD+set}" ]; then
    STREAMER_MQTT__PASSWORD=$(tr -d '\r' <"$credential")
    export STREAMER_MQTT__PASSWORD
fi

case $(id -u):${1:-} in
0:import | 0:run | 0:simulate | 0:assets | 0:quarantine | 0:restore) ;;
*) exec "$root/opt/streamer/bin/streamer" "$@" ;;
esac
# These commands may create root-owned store files, which the service could not write. Restore their owner on exit.
trap 'chown -hR --reference="$STATE_DIRECTORY" "$STATE_DIRECTORY"' EXIT
trap 'exit 130' HUP INT TERM
"$root/opt/streamer/bin/streamer" "$@"
